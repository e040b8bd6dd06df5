"""An audit sample beside a feed of errors, and actions of which nothing is ever heard."""

from dataclasses import replace

import numpy as np
import pytest

from grounded_decision.cases.table import UNKNOWN
from grounded_decision.explain.replay import summarize
from grounded_decision.explain.status import explained
from grounded_decision.learn import RiskTarget, learn_policy
from grounded_decision.loop.decide.decider import Decider
from grounded_decision.loop.export import CountedCases
from grounded_decision.loop.records.counts import COUNTED_KINDS, Kind
from grounded_decision.loop.records.settings import DAY_MS, Settings
from grounded_decision.loop.records.settled import Settled
from grounded_decision.replay import replay
from grounded_decision.spool import spool_for
from tests.support.control_log import ControlLog, by_action, changed, policy
from tests.support.drift import DOUBLING, Drift
from tests.support.episodes import scored_cases
from tests.support.money import two_actions
from tests.support.streams import Watched, add_counts, counts

FEED_AND_AUDIT = {"silence_means_correct": ("allow",), "audit_rate": 0.02}


def test_only_a_segment_whose_feed_covers_all_its_actions_counts_every_case():
    cases = scored_cases([0.1, 0.1, 0.9, 0.9] * 500)
    actions = replace(cases.actions, names=("allow", "decline"), codes=np.arange(2000) % 2)
    scores = dict.fromkeys(actions.names, policy().segments[""].calibration_scores["allow"])

    def decide(params):
        log = ControlLog(params, **FEED_AND_AUDIT)
        decided = Decider(log.state).decide(replace(cases, actions=actions), log.now_ms)
        return decided.entries.rows["kind"] < COUNTED_KINDS, decided.audit

    counted, audit = decide(by_action(allow=0.001, decline=0.2))
    assert 20 < audit.sum() < 60
    assert (counted == audit | actions.isin(["allow"])).all()
    counted, audit = decide(changed(policy(), calibration_scores=scores))
    assert (counted == audit).all()


def test_an_export_keeps_to_the_sample(tmp_path):
    log = ControlLog(policy(), **FEED_AND_AUDIT)
    decided = Decider(log.state).decide(scored_cases([0.1, 0.9] * 1000), log.now_ms)
    assert (decided.entries.rows["kind"] < COUNTED_KINDS).all()
    with spool_for(tmp_path / "export.csv") as spool:
        (block,) = CountedCases(spool, [Settled.like(decided.entries)]).blocks()
    assert block.case_ids == decided.entries.take(np.flatnonzero(decided.audit)).case_ids


@pytest.mark.parametrize("settled", [False, True])
@pytest.mark.parametrize(("errors", "alarms"), [(450, False), (900, True)])
def test_errors_outside_the_sample_raise_the_alarm(errors, alarms, settled):
    watched = Watched(audit_rate=0.002)
    cohort, activation = watched.cohorts(1), watched.control.activation
    rows = counts(cohort, activation, right=19, wrong=1)
    outside = {"kind": Kind.ACTED_UNCOUNTED, "wrong": errors, "missing": 10_000 - errors}
    add_counts(rows, counts(cohort, activation, **outside))
    watched.monitor.update(0, rows)
    assert bool(watched.report(watched.cohorts(1), cohort[0] if settled else None)) == alarms


def test_a_feed_steers_in_full_while_the_audit_alone_labels_held_cases():
    stream = Drift(150, 2000, DOUBLING, 1, 10).draw()
    options = FEED_AND_AUDIT | {"audit_rate": 0.1}
    result = stream.replay(held_outcomes=False, steps=120, **options)
    acts, errors = stream.rates(result.acted)
    assert (acts > 0.7, errors < 1.02) == (True, True)
    (segment,) = explained(result.status, result.control).segments
    assert segment.alarms and segment.attempts and not segment.remedies
    # Held cases outside the sample would count as wrong, and nothing past them could be certified.
    assert segment.episode.cases < 0.11 * len(stream.wrong)


@pytest.mark.parametrize("silent", [("allow",), ("allow", "decline")])
def test_declines_that_get_no_outcomes_are_named(silent):
    rng = np.random.default_rng(0)
    targets = {"allow": RiskTarget(0.01), "decline": RiskTarget(0.2)}
    params = learn_policy(two_actions(rng, np.zeros(30_000)), targets)
    live = two_actions(rng, np.linspace(0, 30, 60_000))
    charged_back = live.cases.actions.isin(["allow"]) & (live.action_was_correct == 0)
    live = replace(live, action_was_correct=np.where(charged_back, 0, UNKNOWN).astype(np.int8))
    settings = Settings(outcome_window_ms=5 * DAY_MS, steer="both", silence_means_correct=silent)
    result = replay(live, settings, params, held_outcomes=False, steps=60)
    allow, decline = explained(result.status, result.control).segments
    assert "'decline'" in decline.remedies[0] and "--audit-rate" in decline.remedies[0]
    assert allow.steering.budget > 0
    assert any("'decline'" in note and "--audit-rate" in note for note in summarize(result).notes)
    held = 1 - result.summary.segments[1].act_rate
    assert decline.steering.share_held_in_all == pytest.approx(held, abs=0.1) and held > 0.12
    assert decline.risk_status == ("within_target" if "decline" in silent else "uncertain")
    assert (decline.steering.budget, decline.steering.cutoff, decline.promotions) == (0, None, 0)
    assert (result.acted == result.frozen_acted)[result.segment == 1].all()
