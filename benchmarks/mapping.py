"""Time a deciding worker on Kafka, with events under a mapping against plain ones.

python -m benchmarks.mapping [--records 100000] [--repeats 5] [--all-fields]

Events have a score and a segment, which leaves a mapping the largest share of the work.
"""

import argparse
import signal
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from grounded_decision.cases.schema import GRAPH_FIELDS
from grounded_decision.events import encode_evidence
from grounded_decision.learn import RiskTarget, learn_policy
from grounded_decision.simulate import simulate
from tests.support.broker_choice import shared_broker
from tests.support.deployment import Deployment

NESTED = {
    "case_id": "payment.id",
    "proposed_action": "model.action",
    "label_score": "model.output.risk",
    "probability": "model.output.p_fraud",
    "country": "payment.customer.country",
}
BESIDE = {"case_id": "@key", "country": "@header.country"}
# A mapping, a classifier's actions, and paths to pass through.
SHAPES = {
    "Plain": ({}, [], []),
    "Nested, with own names": (NESTED, [], []),
    "Nested, from a classifier": (NESTED, ["allow", "block"], []),
    "The id in the key, the segment in a header": (NESTED | BESIDE, [], []),
    "Nested, passing a value through": (NESTED, [], ["payment.customer.country"]),
}


class Decider:
    def __init__(self, deployment, params, cases, mapping, actions, paths):
        self._deployment, self._records = deployment, encode_evidence(cases, mapping, actions)
        options = ["--role", "decide", "--params", params]
        lists = {"--evidence-fields": map("=".join, mapping.items()), "--actions": actions}
        for option, items in (lists | {"--pass-through": paths}).items():
            options += [option, value] if (value := ",".join(items)) else []
        self._worker, self._sent = deployment.worker(*options).wait_until_ready(), 0

    def cpu_seconds_for_a_backlog(self):
        self._worker.signal_all(signal.SIGSTOP)
        producer = self._deployment.producer()
        for number, (key, value, headers) in enumerate(self._records):
            producer.produce(self._deployment.names.evidence, value, key, headers=list(headers))
            if number % 10_000 == 0:
                producer.flush()
        assert producer.flush(60) == 0
        self._sent += len(self._records)
        began = self._cpu_seconds()
        self._worker.signal_all(signal.SIGCONT)
        self._worker.wait_for_metric("decisions_total", self._sent)
        spent = self._cpu_seconds() - began
        assert not self._worker.metric("dead_letters_total")
        return spent

    def _cpu_seconds(self):
        # Not the supervisor's, which answers this benchmark's questions.
        return sum(sum(role.cpu_times()[:2]) for role in self._worker.processes()[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--all-fields", action="store_true", help="send the graph evidence too")
    arguments = parser.parse_args()
    history, graph = simulate(arguments.records), {}
    if arguments.all_fields:
        graph = {name: f"graph.{name}" for name in GRAPH_FIELDS}
    else:
        history.cases.evidence[1:] = np.nan
    cases = replace(history.cases, fields={"country": history.cases.fields["country"]})

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker, deciders = stack.enter_context(shared_broker()), {}
        learn_policy(history, RiskTarget(0.05), segment_by="country").save(folder / "params.json")
        for name, (mapping, actions, paths) in SHAPES.items():
            deployment = stack.enter_context(Deployment(broker, folder / str(len(deciders))))
            shape = mapping and mapping | graph, actions, paths
            deciders[name] = Decider(deployment, folder / "params.json", cases, *shape)
        turns = [
            [decider.cpu_seconds_for_a_backlog() for decider in deciders.values()]
            for _ in range(arguments.repeats)
        ]

    seconds = np.median(turns, axis=0)
    print("| Events | Decided per CPU-second | Against plain |\n| --- | --- | --- |")
    for name, own in zip(SHAPES, seconds, strict=True):
        print(f"| {name} | {round(arguments.records / own, -3):,.0f} | {seconds[0] / own:.0%} |")


if __name__ == "__main__":
    main()
