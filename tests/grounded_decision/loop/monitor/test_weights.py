"""The monitor's rates, totals and alarm where cases have weights."""

from dataclasses import replace

import numpy as np
import pytest

from grounded_decision.loop.decide.decider import Decider
from grounded_decision.loop.monitor.monitor import Monitor
from grounded_decision.loop.records.control import Alarm
from grounded_decision.loop.records.counts import COUNTS_RECORDS, Kind, Label, from_rows, to_rows
from grounded_decision.reasons import BIT, Reason
from tests.support.control_log import ControlLog, by_action, policy, weighted
from tests.support.episodes import scored_cases
from tests.support.money import weighted_year_alarms
from tests.support.populations import most_misses_expected
from tests.support.streams import Watched, counts


def report(watched, right, wrong, settled=True):
    """`right` and `wrong` are each a number of acts and their weight."""
    rows = counts(watched.cohorts(1), watched.control.activation, right=right[0], wrong=wrong[0])
    parts = watched.control.scale_of("").parts_per_unit
    for label, (_, weight) in ((Label.RIGHT, right), (Label.WRONG, wrong)):
        rows["weights"][:, Kind.ACTED, label] = round(weight * parts)
    stored = (COUNTS_RECORDS.decode(COUNTS_RECORDS.encode(row)) for row in to_rows(0, rows))
    watched.monitor.update(0, from_rows(stored))
    return watched.report(watched.cohorts(1), rows["cohort"][0] if settled else None)


def test_few_errors_that_weigh_much_alarm_and_many_that_weigh_little_do_not():
    heavy, light = Watched(weighted()), Watched(weighted())
    assert report(heavy, (9900, 800_000), (100, 99_000))
    assert not report(light, (8000, 990_000), (2000, 10_000))
    segment = light.segment
    assert (segment.observed, segment.trials) == (pytest.approx(0.01), 1000)
    assert segment.risk_status == "within_target"


def test_totals_stay_exact_through_a_new_cap_and_a_new_owner():
    watched = Watched(weighted())
    report(watched, (100, 4000.1), (1, 0.07))
    watched.log.publish(weighted(cap=25_000, typical=900))
    report(watched, (100, 90_000.2), (1, 12.34))
    watched.monitor = Monitor(1, watched.monitor.snapshot())
    report(watched, (1, 0.01), (1, 0.01), settled=False)
    status = watched.status
    assert (status.acts_weight, status.errors_weight) == (94_012.73, 12.42)
    assert (status.weight_by, status.segments[0].weight_cap) == ("amount", 25_000)


def test_a_case_is_measured_against_the_cap_of_its_own_time():
    watched = Watched(weighted(cap=10**6))
    assert not report(watched, (100, 10_000), (1, 900_000), settled=False)
    watched.log.publish(weighted(cap=1000))
    assert not watched.report(watched.cohorts(1))
    assert report(watched, (9900, 800_000), (100, 99_000))


@pytest.mark.parametrize("params", [policy(), weighted(cap=100_000, typical=10_000)])
def test_counts_in_another_unit_are_not_added_to(params):
    watched = Watched(weighted())
    report(watched, (9900, 990_000), (100, 10_000))
    watched.log.publish(params)
    assert (watched.segment.trials, watched.status.acts_weight or 0) == (0, 0)


def test_another_unit_in_one_segment_ends_no_others_alarm():
    watched = Watched(first := weighted("de", "fr"))
    watched.log.monitor(Alarm, segment="de", lower_bound=0.1)
    in_cents = weighted("fr", cap=100_000, typical=10_000).segments["fr"]
    watched.log.publish(first.with_segment("fr", in_cents))
    assert watched.control.holds() == [BIT[Reason.RISK_ABOVE_TARGET], 0]
    assert [scale.parts_per_unit for scale in watched.control.scales.values()] == [1000, 10]


def test_the_decider_holds_heavy_cases_and_counts_them_at_the_cap():
    log = ControlLog(weighted())
    amounts = np.array([12.34, 0, 1000, 1000.01, -1, np.nan, np.inf])
    cases = replace(scored_cases([0.1] * len(amounts)), numbers={"amount": amounts})
    decided = Decider(log.state).decide(cases, log.now_ms)
    heavy, invalid = BIT[Reason.OVER_WEIGHT_CAP], BIT[Reason.INVALID_EVIDENCE]
    assert decided.reasons.tolist() == [0, 0, 0, heavy, invalid, invalid, invalid]
    counted = map(log.state.scale_of("").weight_of, decided.entries.rows["parts"].tolist())
    assert list(map(float, counted)) == [12.34, 0, 1000, 1000, 0, 0, 0]


@pytest.mark.parametrize(("sigma", "tilt"), [(1, 0), (1, 0.5), (0.1, 0)])
def test_weights_at_the_target_keep_the_false_alarm_budget_and_above_it_alarm(sigma, tilt):
    rng = np.random.default_rng(0)
    assert sum(weighted_year_alarms(rng, 10**5, sigma, tilt) for _ in range(20)) <= 4
    assert weighted_year_alarms(rng, 10**5, sigma, tilt, rate=0.06)


@pytest.mark.parametrize("max_risk", [None, 0.2, {"decline": 0.2}])
def test_each_action_is_judged_by_its_own_target(max_risk):
    watched = Watched(by_action(allow=0.001, decline=0.2), max_risk=max_risk)
    assert not watched.report(watched.cohorts(1), segment=1, wrong=1500, right=8500)
    (alarm,) = watched.report(watched.cohorts(1), segment=0, wrong=100, right=9900)
    assert alarm.segment == "allow"
    assert [segment.target for segment in watched.status.segments] == [0.001, 0.2]


@pytest.mark.parametrize(
    ("params", "settings", "fault"),
    [
        (policy(), {"max_risk": {"allow": 0.05}}, "no target for 'allow' alone"),
        (by_action(allow=0.01), {"max_risk": {"alow": 0.01}}, "no target for 'alow' alone"),
        (by_action(allow=0.01, decline=0.2), {"max_risk": 0.05}, "of 'decline' of 20%, above"),
        (policy(), {"weight_by": "amount"}, "without --weight-by 'amount'"),
        (weighted(), {"weight_by": "amount", "weight_cap": 500.0}, "a cap of 1,000, above"),
    ],
)
def test_params_that_promise_less_than_the_options_ask_do_not_act(params, settings, fault):
    log = ControlLog(params)
    log.configure(**settings)
    assert fault in log.state.unfit
    assert set(log.state.holds()) == {BIT[Reason.NO_CERTIFICATE]}
    assert fault in ControlLog(params, **settings).state.refused[-1].why


@pytest.mark.parametrize("lightest", [0.97])
def test_the_upper_bound_covers_the_rate_by_weight(lightest):
    rng, misses = np.random.default_rng(0), 0
    for _ in range(200):
        shares = np.where(rng.random(1200) < 0.5, 1, lightest)
        wrong = rng.random(1200) < 0.05
        watched, sums = Watched(weighted()), 1000 * np.bincount(wrong, shares)
        report(watched, ((~wrong).sum(), sums[0]), (wrong.sum(), sums[1]))
        misses += watched.segment.upper_bound < 0.05
    assert misses <= most_misses_expected(200, 0.05)
