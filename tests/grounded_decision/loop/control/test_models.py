"""Several models' params in force, under one promise."""

import msgspec
import numpy as np
import pytest

from grounded_decision.events import decode_evidence
from grounded_decision.gate import Gate
from grounded_decision.loop.control import fold
from grounded_decision.loop.decide.decider import Decider
from grounded_decision.loop.export import exported
from grounded_decision.loop.records.control import (
    Alarm,
    AttemptStarted,
    Promotion,
    Publish,
    Retire,
    Rollback,
)
from grounded_decision.loop.records.cutoffs import Cutoff, Cutoffs
from grounded_decision.loop.records.settled import Settled
from grounded_decision.policy.decision import EvidenceSnapshot
from grounded_decision.reasons import BIT, Reason
from tests.support.control_log import ControlLog, by_action, changed, policy, weighted
from tests.support.episodes import scored_cases
from tests.support.events import evidence
from tests.support.streams import Watched

V1, V2 = changed(policy(acts_below=0.3), model="v1"), changed(policy(acts_below=0.7), model="v2")
UNUSUAL, NO_MODEL = BIT[Reason.UNUSUAL_CASE], BIT[Reason.UNKNOWN_MODEL]
CASES = scored_cases([0.2, 0.5, 0.5, 0.2, 0.2], model=["v1", "v1", "v2", "v3", ""])


def log_with(*policies, **settings):
    log = ControlLog(**settings)
    for each in policies:
        log.publish(each)
    return log


def refusal(log, kind, **fields):
    return fold.refusal_of(log.state, kind(at_ms=0, by="ada", **fields))


def test_each_case_is_decided_by_its_own_models_params_or_held():
    log = log_with(V1, V2)
    decided = Decider(log.state).decide(CASES, log.now_ms)
    assert decided.reasons.tolist() == [0, UNUSUAL, 0, NO_MODEL, NO_MODEL]
    assert decided.versions.tolist() == [V1.fingerprint] * 2 + [V2.fingerprint, "", ""]


def test_params_with_no_model_serve_the_rest_until_they_are_retired():
    log = log_with(policy(), V1)
    decider = Decider(log.state)
    assert decider.decide(CASES, log.now_ms).reasons.tolist() == [0, UNUSUAL, 0, 0, 0]
    log.operator(Retire, model="")
    assert decider.decide(CASES, log.now_ms).reasons.tolist() == [0, UNUSUAL, *[NO_MODEL] * 3]


def test_each_model_is_retired_and_rolled_back_by_itself():
    newer = changed(policy(acts_below=0.4), model="v1")
    log = log_with(V1, V2, newer)

    def in_force():
        return {version.fingerprint for version in log.state.versions if version.in_force}

    assert in_force() == {newer.fingerprint, V2.fingerprint}
    assert "name one with --model" in refusal(log, Rollback)
    assert "`params retire`" in refusal(log, Rollback, model="v2")
    assert "only for 'v1', 'v2'" in refusal(log, Retire, model="v3")
    log.operator(Rollback, model="v1")
    assert in_force() == {V1.fingerprint, V2.fingerprint}
    log.operator(Retire, model="v1")
    log.publish(V1, only_if_new=True)
    assert in_force() == {V2.fingerprint}
    assert "use `hold`" in refusal(log, Retire, model="v2")
    log.operator(Rollback, to=V1.fingerprint)
    assert in_force() == {V1.fingerprint, V2.fingerprint}


@pytest.mark.parametrize(
    ("other", "option"),
    [
        (weighted(), "--weight-by"),
        (policy("de"), "--segment-by"),
        (by_action(allow=0.05), "targets by action"),
        (policy(measure="false_act_rate"), "--measure"),
    ],
)
def test_params_for_another_promise_are_refused_beside_those_in_force(other, option):
    params = msgspec.Raw(changed(other, model="v2").to_json())
    assert option in refusal(log_with(V1), Publish, params=params)
    assert refusal(log_with(V2), Publish, params=params) is None


def test_an_alarm_outlasts_the_coming_and_going_of_a_model():
    log = log_with(V1)
    log.monitor(Alarm, lower_bound=0.1)
    log.publish(V2)
    log.publish(changed(policy(acts_below=0.6), model="v2"))
    log.operator(Retire, model="v1")
    assert log.state.holds() == [BIT[Reason.RISK_ABOVE_TARGET]]
    log.publish(V2)
    assert log.state.holds() == [0]


def test_an_alarm_holds_until_every_model_that_raised_it_is_repaired():
    log = log_with(V1, V2)
    log.monitor(Alarm, lower_bound=0.1)
    segment = log.state.segments[""]
    for number, model in enumerate(("v2", "v1"), 1):
        assert log.state.holds() == [BIT[Reason.RISK_ABOVE_TARGET]]
        assert log.state.needs_params(segment, "v2") == (model == "v2")
        attempt = {"episode": segment.episode.offset, "number": number, "data_fingerprint": "d"}
        log.monitor(AttemptStarted, since_cohort=0, through_cohort=0, **attempt)
        params = msgspec.Raw(changed(policy(acts_below=0.1), model=model).to_json())
        log.monitor(Promotion, params=params, act_rate=0.1, incumbent_act_rate=0.3, **attempt)
    assert log.state.holds() == [0]


@pytest.mark.parametrize(
    ("changes", "ends"),
    [
        (["v1", "v2"], True),
        (["v1", "back v1", "v2"], False),
        (["retire v1", "v2"], True),
        (["v2", "retire v1"], True),
        (["retire v1"], False),
    ],
)
def test_an_alarm_ends_when_none_of_the_params_that_raised_it_is_in_force(changes, ends):
    watched = Watched(V1)
    log = watched.log
    log.publish(V2)
    log.monitor(Alarm, lower_bound=0.1)
    assert "replace or retire 'v1', 'v2'" in " ".join(watched.segment.notes)
    for *verb, model in map(str.split, changes):
        if verb:
            log.operator(Retire if verb == ["retire"] else Rollback, model=model)
        else:
            log.publish(changed(policy(acts_below=0.1), model=model))
    assert (log.state.holds() == [0]) == ends


def test_a_number_is_not_taken_for_a_release_that_ends_in_zero():
    october = changed(policy(), model="2024.10")
    sent = [evidence("a", model=model) for model in (2024.1, "2024.10")]
    cases = decode_evidence(list(map(msgspec.json.encode, sent)), october).cases
    assert Gate(october).reasons(cases).tolist() == [NO_MODEL, 0]
    decision = october.decide(EvidenceSnapshot(label_score=0.1), "allow", model=2024.1)
    assert decision.reasons == (Reason.UNKNOWN_MODEL,)


@pytest.mark.parametrize(
    ("other", "fault"),
    [
        (weighted(max_risk=0.06), "the models in force promise 5%"),
        (weighted(cap=10**5, typical=10**4), "another unit"),
    ],
)
def test_a_model_may_not_void_the_evidence_against_another(other, fault):
    log = log_with(changed(weighted(), model="v1"))
    assert fault in refusal(log, Publish, params=msgspec.Raw(changed(other, model="v2").to_json()))
    assert not refusal(log, Publish, params=msgspec.Raw(changed(other, model="v1").to_json()))


def test_a_retired_model_is_held_beside_params_that_name_none():
    log = log_with(policy(), V1)
    decider = Decider(log.state)
    log.operator(Retire, model="v1")
    assert "model" in log.state.models.field_names
    assert decider.decide(CASES, log.now_ms).reasons.tolist() == [NO_MODEL, NO_MODEL, 0, 0, 0]
    log.publish(policy(acts_below=0.6))
    assert not decider.decide(CASES, log.now_ms).reasons.any()


@pytest.mark.parametrize("max_risk", [0.05, 0.04])
def test_late_errors_of_a_retired_model_raise_the_alarm(max_risk):
    watched = Watched(changed(policy("de", "fr"), model="v1"))
    cohort, decided_by_v1 = watched.cohorts(1), watched.control.activation
    assert not watched.report(cohort, segment=1, missing=1000)
    watched.log.publish(changed(policy("fr", "no", max_risk=max_risk), model="v2"))
    watched.log.operator(Retire, model="v1")
    (alarm,) = watched.report(cohort, activation=decided_by_v1, segment=1, wrong=300, missing=700)
    assert alarm.segment == "fr"


def test_one_cut_off_holds_the_same_ranks_of_each_models_scores():
    usual = policy(acts_below=0.9)
    tenth = {"allow": tuple(score / 10 for score in usual.segments[""].calibration_scores["allow"])}
    small = changed(usual, model="v2", calibration_scores=tenth)
    log = log_with(changed(usual, model="v1"), small, steer="tighten")
    scores = np.linspace(0.005, 0.995, 100)
    cases = scored_cases([*scores, *scores / 10], model=["v1"] * 100 + ["v2"] * 100)
    decided = Decider(log.state).decide(cases, log.now_ms, cutoffs=Cutoffs(0, {"": Cutoff(24)}))
    first, second = np.split(decided.reasons, 2)
    assert (first == second).all()
    assert 30 < (first == BIT[Reason.ERROR_BUDGET]).sum() < 50


def test_an_export_names_the_params_that_decided_each_case():
    log, parts, expected = log_with(policy()), [], []
    decider = Decider(log.state)
    for change in (V1, V2, "v2", policy(acts_below=0.6), V2, "", "v1"):
        log.operator(Retire, model=change) if isinstance(change, str) else log.publish(change)
        decided = decider.decide(CASES, log.now_ms)
        parts.append(Settled.like(decided.entries))
        expected += decided.versions.tolist()
    history = exported(Settled.concatenate(parts), log.state.history.listed)
    assert history.cases.fields["params"].tolist() == expected
    assert len(set(expected)) == 5
