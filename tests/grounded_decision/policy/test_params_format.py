import json
import pickle
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import pytest

from grounded_decision import EvidenceSnapshot
from grounded_decision.errors import NewerFormatError
from grounded_decision.gate import Gate
from grounded_decision.learn import LearnedParameters, Policy, history_from_columns
from grounded_decision.loop.records.control import (
    AttemptStarted,
    Candidate,
    Promotion,
    Publish,
    Relearn,
    Rollback,
)
from grounded_decision.policy.params_format import PROVENANCE
from grounded_decision.reasons import BIT, Reason
from tests.support.control_log import ControlLog, learned, policy

SAMPLES = Path(__file__).parents[2] / "fixtures/format-1"
PLAIN, MINIMAL, SEGMENTED = (
    json.loads((SAMPLES / f"params{kind}.json").read_text())
    for kind in ("", "-minimal", "-segmented")
)
CAPPED = replace(learned(), highest_score=0.25).to_dict()


def within(document, section, **keys):
    return document | {section: document[section] | keys}


def by_country(**segments):
    entries = [{"segment": name, **document} for name, document in segments.items()]
    return {"segment_by": "country", "segments": entries}


def relearn(log, segment, document, kind=Promotion):
    log.operator(Relearn)
    episode = log.state.segments[segment].episode.offset
    attempt = {"segment": segment, "episode": episode, "number": 1, "data_fingerprint": "data@1"}
    log.monitor(AttemptStarted, since_cohort=0, through_cohort=1, **attempt)
    params = msgspec.Raw(json.dumps(document))
    log.monitor(kind, params=params, act_rate=0.3, incumbent_act_rate=0.2, **attempt)


def assert_keeps_its_version(document, version):
    loaded = Policy.from_dict(document)
    assert loaded.fingerprint == version
    assert Policy.from_json(loaded.to_json()).fingerprint == version
    assert pickle.loads(pickle.dumps(Policy.from_dict(document))).fingerprint == version
    log = ControlLog(loaded)
    log.publish(policy())
    log.operator(Rollback, to=version)
    assert (log.state.policy.fingerprint, list(log.state.refused)) == (version, [])


# Each version of format 1 in this file was printed by release 0.1.0.
@pytest.mark.parametrize(
    ("document", "version"),
    [
        (PLAIN, "params@a2447d87e583"),
        (within(PLAIN, "provenance", note="mine", highest_score=0.1), "params@a2447d87e583"),
        (MINIMAL, "params@3fd4aea65cab"),
        (
            within(MINIMAL, "parameters", calibration_scores={"é": [-3, 1e-7, 1e22]}),
            "params@891dcaa599af",
        ),
        (SEGMENTED, "params@cf107ab8ed84"),
        (by_country(fr=MINIMAL, de=MINIMAL), "params@08fd451654f4"),
    ],
)
def test_a_version_of_format_1_never_changes(document, version):
    assert_keeps_its_version(document, version)


def test_nor_does_one_that_re_learning_made_of_a_segmented_policy():
    log = ControlLog(Policy.from_dict(SEGMENTED))
    relearn(log, "block", PLAIN)
    assert log.state.policy.fingerprint == "params@3f711a902ef3"
    assert_keeps_its_version(log.state.policy.to_dict(), "params@3f711a902ef3")


def test_a_version_of_format_2_is_that_of_the_stored_document():
    assert_keeps_its_version(CAPPED, "params@a9e8c4a92c8a")
    as_jq_writes = json.dumps(CAPPED, sort_keys=True).replace(".0,", ",")
    assert Policy.from_json(as_jq_writes.encode()).fingerprint == "params@a9e8c4a92c8a"

    log = ControlLog(policy("fr", "de"))
    relearn(log, "de", CAPPED)
    mixed = Policy.from_json(log.state.policy.to_json())
    assert mixed.to_dict()["format_version"] == 2
    assert [each.fingerprint for each in mixed.segments.values()] == [
        learned().fingerprint,
        "params@a9e8c4a92c8a",
    ]
    assert_keeps_its_version(mixed.to_dict(), log.state.policy.fingerprint)


@dataclass(frozen=True, kw_only=True)
class LaterRelease(LearnedParameters):
    lowest_amount: float = 0.0
    author: str = field(default="", metadata=PROVENANCE)


def test_a_release_that_adds_fields_agrees_on_every_version():
    for document in (PLAIN, MINIMAL, CAPPED):
        later = LaterRelease.from_dict(document)
        assert replace(later).fingerprint == later.fingerprint
        assert later.fingerprint == Policy.from_dict(document).fingerprint
    signed = replace(later, author="ada")
    assert signed.fingerprint != later.fingerprint
    assert_keeps_its_version(signed.to_dict(), signed.fingerprint)
    with pytest.raises(NewerFormatError, match="lowest_amount"):
        Policy.from_dict(replace(later, lowest_amount=5.0).to_dict())


NEWER = {
    "format": CAPPED | {"format_version": 3},
    "setting": within(CAPPED, "parameters", lowest_amount=5),
    "section": CAPPED | {"models": []},
    "target": within(CAPPED, "provenance", target=CAPPED["provenance"]["target"] | {"per": "x"}),
    "segment": by_country(fr=CAPPED, de=CAPPED | {"format_version": 3}),
    "segments": by_country(fr=CAPPED) | {"format_version": 2, "then_by": "city"},
}


@pytest.mark.parametrize("kind", [Publish, Promotion, Candidate])
@pytest.mark.parametrize("document", NEWER.values(), ids=NEWER)
def test_newer_params_in_the_control_log_hold_everything(document, kind):
    log = ControlLog(policy())
    if kind is Publish:
        log.operator(Publish, params=msgspec.Raw(json.dumps(document)))
    else:
        relearn(log, "", document, kind)
    assert log.state.holds() == [BIT[Reason.OPERATOR_HOLD]]
    assert "upgrade" in log.state.newer_format.why


def test_a_score_above_the_highest_tested_is_unusual():
    capped, scores = Policy.from_dict(CAPPED), [0.25, 0.2501]
    one_by_one = [capped.decide(EvidenceSnapshot(label_score=s), "allow").reasons for s in scores]
    assert one_by_one == [(), ("unusual_case",)]
    columns = {"label_score": scores, "proposed_action": ["allow"] * 2}
    cases = history_from_columns(columns | {"action_was_correct": [True] * 2}).cases
    assert Gate(capped).reasons(cases).tolist() == [0, BIT[Reason.UNUSUAL_CASE]]
