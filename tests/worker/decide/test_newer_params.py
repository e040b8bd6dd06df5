"""A decider that cannot read the params in force, on real Kafka."""

import json

from grounded_decision.loop.records.control import encode_record
from grounded_decision.policy.policy import Policy
from tests.support.deployment import Deployment
from tests.support.events import evidence, params_document
from tests.support.release import FORMAT_1
from worker.topics.control import publish_record


def capped():
    document = params_document() | {"format_version": 2}
    document["parameters"]["highest_score"] = 0.2
    return document


def decide(deployment, *scores):
    before = len(deployment.decisions())
    deployment.send(deployment.names.evidence, [evidence(f"{before}-{s}", s) for s in scores])
    decisions = deployment.wait_for_decisions(before + len(scores))
    by_id = {decision["case_id"]: decision for decision in decisions}
    return [(by_id[f"{before}-{s}"]["params"], *by_id[f"{before}-{s}"]["reasons"]) for s in scores]


def test_a_version_outlives_new_fields_and_newer_params_hold(deployment, with_params):
    def append(kind, **fields):
        record = {"type": kind, "format": 1, "at_ms": 1, "by": "a later release"}
        deployment.send(deployment.names.control, [record | fields])

    deployment.worker(*with_params, "--role", "decide").wait_until_ready()
    annotated = capped()
    annotated["provenance"]["author"] = "ada"
    append("publish", params=annotated)
    append("publish", params=params_document(0.9))
    append("rollback", to="params@669d8d178f62")
    assert decide(deployment, 0.1, 0.3) == [
        ("params@669d8d178f62",),
        ("params@669d8d178f62", "unusual_case"),
    ]

    append("publish", params=capped() | {"format_version": 3})
    assert decide(deployment, 0.1) == [("params@669d8d178f62", "operator_hold")]


def test_release_0_1_0_holds_once_params_of_format_2_are_published(broker, tmp_path, with_params):
    with Deployment(broker, tmp_path, FORMAT_1) as old:
        old.worker(*with_params, "--role", "decide").wait_until_ready()
        record = publish_record(Policy.from_json(json.dumps(capped()).encode()), at_ms=1, by="ada")
        old.send(old.names.control, [encode_record(record)])
        assert decide(old, 0.3)[0][1:] == ("operator_hold",)
