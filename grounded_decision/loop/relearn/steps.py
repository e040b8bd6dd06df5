"""The re-learning job: select the sample, log the start, learn, and log the result."""

from dataclasses import replace

import msgspec

from grounded_decision.cases.table import History
from grounded_decision.errors import UserError
from grounded_decision.gate import Gate
from grounded_decision.learn.labels import uneven_labels
from grounded_decision.learn.segments import learn_segment
from grounded_decision.loop.control.options import unknown_clusters
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.control import (
    AttemptFinished,
    AttemptStarted,
    Candidate,
    Promotion,
)
from grounded_decision.loop.relearn.attempt import WORTHWHILE_GAIN, Attempt, Result
from grounded_decision.loop.relearn.sample import Sample, select_sample
from grounded_decision.policy.params import LearnedParameters
from grounded_decision.policy.policy import OF_THE_EVENTS, Policy
from grounded_decision.wording import percent

__all__ = [
    "Attempt",
    "Result",
    "Sample",
    "crashed",
    "finished_record",
    "run_attempt",
    "select_sample",
    "started_record",
]


def started_record(
    attempt: Attempt, sample: Sample | str, control: ControlState, now_ms: int
) -> AttemptStarted:
    """To be in the log before `run_attempt`. The sample's fingerprint will do for the sample."""
    return AttemptStarted(
        at_ms=now_ms,
        based_on=control.offset,
        segment=attempt.segment,
        episode=attempt.episode,
        number=attempt.number,
        data_fingerprint=sample if isinstance(sample, str) else sample.fingerprint,
        since_cohort=attempt.since_cohort,
        through_cohort=attempt.through_cohort,
    )


def run_attempt(attempt: Attempt, sample: Sample) -> Result:
    """A sample that came up short is used as it is: expiry takes no notice of outcomes."""
    ended = Result(data_fingerprint=sample.fingerprint)
    history = sample.history
    if unknown := unknown_clusters(attempt.settings, attempt.cluster_by):
        return msgspec.structs.replace(ended, failure="refused", detail=unknown)
    if attempt.logged_fingerprint not in (None, sample.fingerprint):
        # Other data at the same level would spend it twice.
        detail = "its cases could not be read again as they were when it first started."
        return msgspec.structs.replace(ended, failure="abandoned", detail=detail)
    if attempt.doubts_holds:
        detail = (
            "held cases are reported wrong far less often than acts with the same scores, so their "
            "outcomes cannot be believed. Report only what a review really found."
        )
        return msgspec.structs.replace(ended, failure="refused", detail=detail)
    if history is None:
        detail = "none of its settled cases could be read. Check their topic's retention."
        return msgspec.structs.replace(ended, failure="abandoned", detail=detail)
    if attempt.settings.missing_at_random and (uneven := uneven_labels(sample.coverage)):
        return msgspec.structs.replace(ended, failure="refused", detail=uneven)
    stored = attempt.incumbents.get(sample.model)
    incumbent = None if stored is None else LearnedParameters.from_dict(msgspec.json.decode(stored))
    target = attempt.target_beside(incumbent.target if incumbent else None)
    weights = incumbent.weights if incumbent else None
    if attempt.settings.weight_cap and not (weights and weights.cap_was_given):
        weights = attempt.settings.weights
    try:
        learned = learn_segment(
            history,
            target,
            significance=attempt.level(target),
            seed=attempt.seed,
            cluster_by=attempt.cluster_by,
            segment_count=attempt.segment_count,
            prior=sample.prior,
            weights=weights,
        )
    except UserError as error:
        return msgspec.structs.replace(ended, detail=f"{str(error).rstrip('.')}.")
    if not learned.certified:
        detail = f"no setting could be certified from {len(history):,} cases."
        return msgspec.structs.replace(ended, failure="uncertified", detail=detail)

    incumbent_act_rate = 0.0
    if incumbent is None:
        learned = replace(learned, classifier_actions=attempt.settings.events.actions)
    else:
        learned = replace(learned, model=incumbent.model)
        incumbent_act_rate = _act_rate(incumbent, history)
        if attempt.segment_count > 1:
            # An action's segments share one stated target, and the attempt's is never the looser.
            learned = replace(learned, target=incumbent.target)
    act_rate = _act_rate(learned, history)
    if incumbent is not None:
        # Or every reader of the control log would do this, and work out the version anew.
        learned = replace(learned, **{name: getattr(incumbent, name) for name in OF_THE_EVENTS})
    return msgspec.structs.replace(
        ended,
        params=learned.document,
        act_rate=act_rate,
        incumbent_act_rate=incumbent_act_rate,
        model=sample.model,
    )


def crashed(cause: str) -> Result:
    """Gives up on an attempt whose process keeps dying, so that the next one can start."""
    return Result(detail=f"its process failed: {cause.rstrip('.')}.")


def finished_record(
    attempt: Attempt, result: Result, control: ControlState, now_ms: int
) -> AttemptFinished | Promotion | Candidate:
    failure, detail = result.failure, result.detail
    segment = control.segments.get(attempt.segment)
    if result.params is not None and segment is not None:
        gain = result.act_rate - result.incumbent_act_rate
        if (
            control.needs_params(segment, result.model)
            or _is_a_repair(attempt, result)
            or gain >= WORTHWHILE_GAIN - 1e-12
        ):
            manual = (control.settings or attempt.settings).promote == "manual"
            return (Candidate if manual else Promotion)(
                at_ms=now_ms,
                based_on=control.offset,
                segment=attempt.segment,
                episode=attempt.episode,
                number=attempt.number,
                data_fingerprint=result.data_fingerprint,
                params=msgspec.Raw(result.params),
                act_rate=result.act_rate,
                incumbent_act_rate=result.incumbent_act_rate,
            )
        failure = "no_gain"
        detail = (
            f"it was certified, but acts on {percent(result.act_rate)} of its sample where the "
            f"params in force act on {percent(result.incumbent_act_rate)}."
        )
    return AttemptFinished(
        at_ms=now_ms,
        based_on=control.offset,
        segment=attempt.segment,
        episode=attempt.episode,
        number=attempt.number,
        data_fingerprint=result.data_fingerprint,
        result=failure,
        detail=detail,
    )


def _is_a_repair(attempt: Attempt, result: Result) -> bool:
    """The params in force cannot be afforded, and the result gives up little of what can."""
    if not (bearable := attempt.bearable_act_rate):
        return False
    return bearable < 0.95 * result.incumbent_act_rate and result.act_rate >= 0.9 * bearable


def _act_rate(learned: LearnedParameters, history: History) -> float:
    alone = replace(learned, action=None, model=None)
    return float((Gate(Policy.of(alone)).reasons(history.cases) == 0).mean())
