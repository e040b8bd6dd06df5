import json
from dataclasses import replace

import numpy as np
import pytest

from grounded_decision.events import decode_evidence, encode_decisions
from grounded_decision.gate import Gate
from grounded_decision.loop.decide.decider import Decider
from grounded_decision.loop.records.control import Alarm, Hold
from grounded_decision.loop.records.counts import NO_RUNG
from grounded_decision.loop.records.cutoffs import Cutoff, Cutoffs
from grounded_decision.loop.steer.rungs import ladders_of
from grounded_decision.policy.policy import Policy
from grounded_decision.reasons import BIT, Reason
from tests.support.control_log import START_MS, ControlLog, learned, policy
from tests.support.events import evidence

SCORES = np.random.default_rng(0).random(6000).round(3)
COUNTRIES = np.resize(["a", "b", "never seen"], len(SCORES))
EVENTS = [
    json.dumps(evidence(f"case-{n}", score, country=country)).encode()
    for n, (score, country) in enumerate(zip(SCORES, COUNTRIES, strict=True))
]


def decide(log, cutoffs=None, decider=None):
    cases = decode_evidence(EVENTS, log.state.policy).cases
    cutoffs = Cutoffs(START_MS, cutoffs) if isinstance(cutoffs, dict) else cutoffs
    return cases, (decider or Decider(log.state)).decide(cases, START_MS, cutoffs=cutoffs)


def highest_act(log, cutoffs=None):
    return SCORES[decide(log, cutoffs)[1].reasons == 0].max(initial=-1)


def test_tightening_holds_exactly_the_scores_above_each_segments_cut_off():
    other = replace(learned(0.8), calibration_scores={"allow": tuple(np.linspace(0, 1, 99) ** 2)})
    log = ControlLog(Policy({"a": learned(0.8), "b": other}, "country"), steer="tighten")
    decider, ladders = Decider(log.state), ladders_of(log.state)
    for rungs in range(NO_RUNG + 1):
        cutoffs = {"a": Cutoff(rungs, beyond=True), "b": Cutoff(NO_RUNG - rungs)}
        cases, decided = decide(log, cutoffs, decider)
        own = Gate(log.state.policy).reasons(cases)
        too_high = decided.steered.cutoffs < SCORES if decided.steered.cutoffs is not None else 0
        assert (decided.reasons == np.where(own, own, too_high * BIT[Reason.ERROR_BUDGET])).all()
        for name, ladder in ladders.items():
            rows = (name == COUNTRIES) & (own == 0)
            counted_on = decided.entries.rows["rung"][rows]
            assert (counted_on == ladder[""].edges.searchsorted(SCORES[rows])).all()
            assert ((decided.reasons[rows] == 0) == (counted_on < cutoffs[name].rungs)).all()
    assert (decided.entries.rows["rung"][own != 0] == NO_RUNG).all()


def test_probes_are_marked_stay_within_the_params_and_give_way_to_a_hold():
    log, closed = ControlLog(policy(), steer="tighten"), {"": Cutoff(0, probe_rate=0.02)}
    cases, decided = decide(log, closed)
    marks = {"cutoffs": decided.steered.cutoffs, "probes": decided.steered.probes}
    events = map(
        json.loads, encode_decisions(cases, decided.reasons, "params", 0, **marks).tolist()
    )
    acts = [event for event in events if event["verdict"] == "act"]
    assert 40 < len(acts) < 80
    assert all(
        act["probe"] and act["cutoff"] < 0 <= act["evidence"]["label_score"] <= 0.5 for act in acts
    )

    other_key = ControlLog(policy(), steer="tighten", audit_key="another")
    assert (decide(other_key, closed)[1].steered.probes & decided.steered.probes).sum() < 6
    log.operator(Hold)
    held = decide(log, closed)[1]
    assert held.reasons.all() and not held.steered.probes.any()


@pytest.mark.parametrize(("steer", "highest"), [("both", 0.7), ("tighten", 0.5), ("off", 0.5)])
def test_only_fresh_cut_offs_under_both_reach_past_the_params(steer, highest):
    log = ControlLog(Policy.of(replace(learned(), highest_score=0.7)), steer=steer)
    cutoffs = Cutoffs(START_MS, {"": Cutoff(beyond=True)})
    assert highest_act(log, cutoffs) == highest
    assert highest_act(log, cutoffs.within_the_params()) == 0.5


def test_with_no_word_from_the_monitor_only_an_alarm_holds():
    log = ControlLog(policy(), steer="tighten")
    assert highest_act(log) == 0.5
    log.monitor(Alarm, lower_bound=0.06)
    assert highest_act(log) == -1
    assert highest_act(log, {"": Cutoff()}) == 0.5
