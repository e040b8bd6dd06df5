"""What steering means for alarms and for re-learning."""

import math
from functools import partial

from grounded_decision.loop.control.lifecycle import Segment
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.control import EpisodeOpened, Repaid
from grounded_decision.loop.relearn.attempt import WORTHWHILE_GAIN
from grounded_decision.loop.steer.budget import Gains
from grounded_decision.loop.steer.law import Course
from grounded_decision.loop.steer.terms import AIM, Terms


def due_record(
    control: ControlState, segment: Segment, course: Course, terms: Terms, now_ms: int
) -> Repaid | EpisodeOpened | None:
    opened = partial(EpisodeOpened, at_ms=now_ms, based_on=control.offset, segment=segment.name)
    episode, settings = segment.episode, terms.settings
    if _is_repaid(segment, course, terms):
        return Repaid(at_ms=now_ms, based_on=control.offset, segment=segment.name)
    if not _holds_get_outcomes(course, terms):
        return None
    if episode is None:
        resting = course.cutoff.rungs >= terms.ceiling and course.gains.by_rungs[terms.ceiling] > 0
        room = course.evidence.usual.case_shares[: terms.ceiling].sum() < 1 - WORTHWHILE_GAIN
        if settings.relearn and resting and room and course.has_budget_to_spare:
            return opened(why="spare_budget")
    elif course.sample_is_stale and not (episode.running or episode.candidate):
        least_age_ms = max(2 * course.delay_ms, settings.budget_period_ms / 30)
        if course.heard_through_ms > episode.opened_at_ms + least_age_ms:
            return opened(why="stale_sample")
    return None


def bearable_act_rate(segment: Segment, course: Course, terms: Terms) -> float | None:
    """What the forecast would bear with no debt, or None where no stricter params are wanted.

    They are wanted only after an alarm. Without outcomes for held cases, a later result could
    never widen them again.
    """
    alarmed = segment.alarm or (segment.episode and segment.episode.cause == "alarm")
    if not (alarmed and _holds_get_outcomes(course, terms)):
        return None
    # Both now and over the last months, so that a passing storm makes no lasting change.
    forecasts = course.forecast.rates, course.forecast.stages[1]
    rungs = max(Gains.of(rates, course.shares, terms).affordable(0) for rates in forecasts)
    return float(course.evidence.usual.case_shares[:rungs].sum()) if rungs < terms.ceiling else None


def _is_repaid(segment: Segment, course: Course, terms: Terms) -> bool:
    """No debt is left, with the errors up to the alarm counted, and acts are within the target."""
    if segment.alarm is None or segment.alarm_holds:
        return False
    # The alarm may be older than the budget, which then has nothing to show for it yet.
    if course.evidence.outcomes < 10 / terms.target.max_risk:
        return False
    counted_ms = segment.alarm.at_ms + 2 * course.delay_ms + terms.settings.slice_ms
    rungs = course.cutoff.rungs
    margin = (1 - AIM) * terms.target.max_risk * course.shares[:rungs].sum()
    is_within = rungs > 0 and course.gains.by_rungs[rungs] + margin >= 0
    # A debt shrinks by a share of itself, and so never quite to 0.
    is_clear = course.balance >= -math.sqrt(course.most_kept)
    return bool(course.heard_through_ms >= counted_ms and is_clear and is_within)


def _holds_get_outcomes(course: Course, terms: Terms) -> bool:
    evidence = course.evidence
    enough = evidence.usual.all_holds_right > evidence.acts_heard(terms) * terms.holds_audited / 4
    return enough and not evidence.doubts_holds
