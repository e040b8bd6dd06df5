"""Time deciding events under a mapping against plain ones, from their bytes to the decisions'.

python -m benchmarks.mapping [--records 20000] [--repeats 15]

Kafka's work is the same for all and is left out, so the worker's own ratios lie nearer to 1.
"""

import argparse
import time
from dataclasses import replace

import numpy as np

from grounded_decision.cases.schema import GRAPH_FIELDS
from grounded_decision.events import (
    decode_evidence,
    encode_decisions,
    encode_evidence,
    pass_through,
)
from grounded_decision.gate import Gate
from grounded_decision.learn import RiskTarget, learn_policy
from grounded_decision.simulate import simulate

NESTED = {
    "case_id": "payment.id",
    "proposed_action": "model.action",
    "label_score": "model.output.risk",
    "probability": "model.output.p_fraud",
    "country": "payment.customer.country",
}


def ways(cases, policy):
    gate, graph = Gate(policy), not np.isnan(cases.evidence[1:]).all()
    nested = NESTED | {name: f"graph.{name}" for name in GRAPH_FIELDS if graph}

    def way(mapping, actions=(), paths=()):
        records = encode_evidence(cases, mapping, actions)
        values = [record.value for record in records]

        def decide():
            read = decode_evidence(
                values, policy, mapping=mapping, actions=actions, records=records
            )
            assert not read.faults
            reasons = gate.reasons(read.cases)
            decisions = encode_decisions(read.cases, reasons, "", 0, evidence=read.evidence)
            pass_through(decisions, paths, values, read.positions, records)

        return decide

    return {
        "Plain": way({}),
        "Nested, with own names": way(nested),
        "A classifier with two actions": way(nested, ["allow", "block"]),
        "The id in the key, the segment in a header": way(
            nested | {"case_id": "@key", "country": "@header.country"}
        ),
        "Nested, passing a value through": way(nested, paths=["payment.customer.country"]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=15)
    arguments = parser.parse_args()
    history = simulate(arguments.records)
    policy = learn_policy(history, RiskTarget(0.05), segment_by="country")
    cases = replace(history.cases, fields={"country": history.cases.fields["country"]})
    score_alone = replace(cases, evidence=cases.evidence.copy())
    score_alone.evidence[1:] = np.nan

    print("| Evidence | Events | Per CPU-second | Against plain |\n| --- | --- | --- | --- |")
    for kind, each in {"All fields": cases, "A score alone": score_alone}.items():
        timed = ways(each, policy)
        best = dict.fromkeys(timed, float("inf"))
        for _ in range(arguments.repeats):
            for name, way in timed.items():
                began = time.process_time()
                way()
                best[name] = min(best[name], time.process_time() - began)
        for name, seconds in best.items():
            rate = round(arguments.records / seconds, -3)
            print(f"| {kind} | {name} | {rate:,.0f} | {best['Plain'] / seconds:.0%} |")


if __name__ == "__main__":
    main()
