from dataclasses import replace

import msgspec
import numpy as np
import pytest

from grounded_decision.loop.control.lifecycle import SAMPLE_SIZES
from grounded_decision.loop.monitor.monitor import Monitor
from grounded_decision.loop.records.control import Alarm, Relearn
from grounded_decision.loop.records.counts import Kind
from grounded_decision.loop.records.settled import Settled
from grounded_decision.loop.relearn import steps
from grounded_decision.policy.policy import Policy
from tests.support.control_log import START_MS, policy
from tests.support.episodes import WORLDS, scored_history, settled
from tests.support.streams import Watched


def collect(watched, count, chance_wrong=lambda scores: 0.005, segment=0, **fields):
    """Settles this many held cases, and returns them as the join would publish them."""
    history = scored_history(np.random.default_rng(0), count, chance_wrong, **fields)
    watched.settle(kind=Kind.HELD, right=count, segment=segment)
    return settled(history, watched.monitor.settled_through, watched.control.activation, segment)


def start(watched, cases):
    (attempt,) = watched.monitor.due_attempts(watched.control)
    # As it travels to the child process.
    attempt = msgspec.json.decode(msgspec.json.encode(attempt), type=steps.Attempt)
    sample = steps.select_sample(attempt, [cases])
    watched.log.append(steps.started_record(attempt, sample, watched.control, START_MS))
    return attempt, sample


def finish(watched, attempt, result):
    watched.log.append(steps.finished_record(attempt, result, watched.control, START_MS))
    return watched.segment.attempts


def run(watched, cases):
    attempt, sample = start(watched, cases)
    return finish(watched, attempt, steps.run_attempt(attempt, sample))


def test_only_the_last_attempt_that_is_due_starts_and_the_levels_sum_to_under_delta_over_g():
    watched = Watched(policy("de", "fr"))
    watched.settle(kind=Kind.HELD, right=9000)
    watched.log.operator(Relearn, segment="de")
    watched.settle(kind=Kind.HELD, right=499)
    watched.report(watched.cohorts(1) + 10**9, kind=Kind.HELD, right=9000)
    assert watched.monitor.due_attempts(watched.control) == []
    watched.settle(kind=Kind.HELD, right=476)
    (attempt,) = watched.monitor.due_attempts(watched.control)
    assert (attempt.number, attempt.size) == (3, 781)
    assert float(attempt.level(attempt.target)) == pytest.approx(0.05 / 2 / 12)
    every = [msgspec.structs.replace(attempt, number=k + 1) for k in range(len(SAMPLE_SIZES))]
    assert sum(a.level(a.target) for a in every) < 0.05 / 2
    assert (len({a.seed for a in every}), every[-1].size) == (len(every), 10**6)


def test_after_a_crash_the_same_attempt_runs_first_on_the_same_data():
    watched = Watched(None, max_risk=0.05)
    cases = collect(watched, 700)
    attempt, sample = start(watched, cases)
    watched.settle(kind=Kind.HELD, right=5000)
    watched.monitor = Monitor(1, watched.monitor.snapshot())
    again, same = start(watched, cases)
    assert (again.key, again.seed, same.fingerprint) == (
        attempt.key,
        attempt.seed,
        sample.fingerprint,
    )
    result = steps.run_attempt(again, same)
    assert result == steps.run_attempt(attempt, sample)
    finish(watched, again, result)
    assert finish(watched, attempt, result) == {"promoted": 1}


def test_a_rerun_on_other_data_is_abandoned_and_its_number_is_spent():
    watched = Watched(None, max_risk=0.05)
    cases = collect(watched, 500)
    start(watched, cases)
    assert run(watched, cases.take(np.arange(1, len(cases)))) == {"abandoned": 1}
    assert watched.monitor.due_attempts(watched.control) == []


@pytest.mark.parametrize(("readable", "result"), [(400, "promoted"), (0, "abandoned")])
def test_a_sample_that_comes_up_short_is_used_as_it_is(readable, result):
    watched = Watched(None, max_risk=0.05)
    assert run(watched, collect(watched, 500).take(np.arange(readable))) == {result: 1}


@pytest.mark.parametrize(
    ("acts_below", "alarmed", "result"),
    [(0.5, False, "promoted"), (0.99, False, "no_gain"), (0.99, True, "promoted")],
)
def test_a_result_must_end_an_alarm_or_act_on_more(acts_below, alarmed, result):
    watched = Watched(policy(acts_below=acts_below))
    watched.log.monitor(Alarm, lower_bound=0.06) if alarmed else watched.log.operator(Relearn)
    assert run(watched, collect(watched, 2000, lambda scores: scores > 0.8)) == {result: 1}


def test_a_candidate_shows_its_act_rate_beside_the_incumbents():
    watched = Watched(policy(acts_below=0.5), promote="manual")
    watched.log.operator(Relearn)
    assert run(watched, collect(watched, 2000)) == {"candidate": 1}
    candidate = watched.segment.candidate
    assert (candidate.act_rate, candidate.incumbent_act_rate) == pytest.approx((1, 0.5), abs=0.03)
    assert "awaits `params approve`" in watched.segment.notes[0]


def test_missing_at_random_refuses_when_acts_and_holds_are_labelled_unevenly():
    for held_labelled, result in ((0.2, "refused"), (0.8, "promoted")):
        watched, rng = (
            Watched(None, max_risk=0.05, missing_at_random=True),
            np.random.default_rng(1),
        )
        cases = collect(watched, 2000)
        acted = rng.random(2000) < 0.5
        known = rng.random(2000) < np.where(acted, 0.8, held_labelled)
        assert run(watched, Settled.like(cases, kind=acted, label=cases.rows["label"] * known)) == {
            result: 1
        }


def test_params_that_cluster_are_relearned_from_one_case_for_each_cluster():
    clustered = replace(policy().segments[""], cluster_by="ring", cases_before_clustering=9)
    watched = Watched(Policy.of(clustered), cluster_size=10)
    watched.log.monitor(Alarm, lower_bound=0.06)
    run(watched, collect(watched, 7275, ring=[str(row // 10) for row in range(7275)]))
    learned = watched.control.policy.segments[""]
    assert (learned.cluster_by, sum(learned.split_sizes.values())) == ("ring", 728)


def test_a_segment_relearns_at_a_stricter_max_risk_than_its_params():
    watched = Watched(policy("de", "fr", max_risk=0.1))
    watched.log.configure(max_risk=0.05)
    watched.log.monitor(Alarm, lower_bound=0.06)
    watched.log.monitor(Alarm, lower_bound=0.06, segment="de")
    assert run(watched, collect(watched, 3000, lambda scores: 0.2 * scores**2)) == {"promoted": 1}
    assert watched.control.policy.segments["de"].risk_split.act_rate < 0.87


def test_an_episode_that_fails_at_the_cap_says_what_to_do_and_relearn_starts_another():
    watched = Watched(None, max_risk=0.05)
    watched.settle(kind=Kind.HELD, right=3 * 10**6)
    attempt, _ = start(watched, collect(watched, 1))
    assert finish(watched, attempt, steps.crashed("out of memory")) == {"failed": 1}
    assert watched.monitor.due_attempts(watched.control) == []
    assert watched.segment.episode.stuck
    assert "out of memory" in watched.segment.notes[-2]
    assert "run `relearn`" in watched.segment.notes[-1]
    watched.log.operator(Relearn)
    assert run(watched, collect(watched, 500))["promoted"] == 1


@pytest.mark.parametrize("name", [name for name in WORLDS if "some settings" not in name])
def test_episodes_seldom_promote_params_above_the_target(name):
    episodes = [rates for seed in range(12) for rates in WORLDS[name].episodes(seed, cases=7000)]
    assert len(episodes) >= 12
    # At exactly 5%, 4 of 12 would happen once in 450 seeds.
    assert sum(max(rates, default=0) > 0.05 for rates in episodes) <= 3


def test_cases_from_before_the_alarm_guide_an_attempt_and_are_never_tested_on():
    watched = Watched(policy(acts_below=0.99))
    parts = [collect(watched, 1000) for _ in range(9)]
    for number, part in enumerate(parts):
        part.case_ids = [b"%b-%d" % (case_id, number) for case_id in part.case_ids]
    watched.log.monitor(Alarm, lower_bound=0.06)
    attempt, sample = start(watched, Settled.concatenate([*parts, collect(watched, 500)]))
    assert attempt.since_cohort == parts[4].rows["cohort"][0]
    finish(watched, attempt, steps.run_attempt(attempt, sample))
    learned = watched.control.policy.segments[""]
    assert (learned.prior_cases, learned.risk_split.cases) == (4000, 500)


@pytest.mark.parametrize("params", [None, policy()])
def test_clusters_that_no_params_can_tell_apart_are_never_learned_from(params):
    watched = Watched(params, max_risk=0.05, cluster_size=10)
    if params:
        watched.log.monitor(Alarm, lower_bound=0.06)
    assert watched.segment.episode.stuck
    assert "`learn --cluster-by FIELD`" in watched.segment.remedies[0]
    assert run(watched, collect(watched, 2000)) == {"refused": 1}
