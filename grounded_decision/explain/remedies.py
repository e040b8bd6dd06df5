"""What to change in the labels or the options, when they keep the loop from working."""

from grounded_decision.loop.control.lifecycle import LARGEST_SAMPLE
from grounded_decision.loop.control.options import unknown_clusters
from grounded_decision.loop.monitor.status import LabelFault
from grounded_decision.loop.records.settings import Settings
from grounded_decision.wording import listed, percent

_LABEL_HELD_CASES = "Report outcomes for held cases too, or label a sample of all (--audit-rate)."


def remedy(fault: LabelFault, settings: Settings) -> str:
    match fault.cause:
        case "unknown_clusters":
            return f"Re-learning cannot succeed: {unknown_clusters(settings, None)}"
        case "attempts_used_up":
            return (
                f"Re-learning has stopped: its last attempt, at {LARGEST_SAMPLE:,} cases, is used "
                "up. Once the model or the labels are mended, run `relearn`; or publish params."
            )
        case "unlabelled_holds":
            return _unlabelled_holds(fault, settings)
        case "uneven_labels":
            return (
                "Label a random sample of all cases (--audit-rate) in place of --missing-at-random."
            )
        case "no_outcomes":
            return _no_outcomes(fault, settings)
        case "only_silence":
            return (
                f"No act of {listed(fault.actions)} has ever been reported on, so the bounds rest "
                "on --silence-means-correct alone. If a wrong one would never be reported, as a "
                "good customer who was declined is not, take it out of that option and label a "
                "random sample with --audit-rate."
            )
        case "only_errors":
            return _only_errors(settings)
        case "only_errors_so_far":
            return (
                "So far only errors are reported for acted cases. Once those cases settle, that "
                "reads as a 100% error rate. If no news means the action was right, name it in "
                "--silence-means-correct now: it covers only cases decided afterwards."
            )
        case "unlabelled" | "only_holds_unlabelled":
            return _unlabelled(fault, settings)


def _no_outcomes(fault: LabelFault, settings: Settings) -> str:
    way_out = 'Label every decision marked "audit": true.'
    if settings.audit_rate is None:
        way_out = (
            'To get labels, run with --audit-rate and label each decision marked "audit": true. '
            "If every wrong act would be reported, name the action in --silence-means-correct."
        )
    return (
        f"Acts of {listed(fault.actions)} get no outcomes, so their error rate is unknown: they "
        f"can be neither certified anew nor steered. {way_out}"
    )


def _unlabelled_holds(fault: LabelFault, settings: Settings) -> str:
    by_chance = " If chance decides which get one, use --missing-at-random."
    return (
        f"Re-learning is unlikely to succeed: {percent(fault.share)} of held cases get no outcome"
        + (", and silence says nothing of those. " if settings.silence_means_correct else ". ")
        + _LABEL_HELD_CASES
        + (by_chance if fault.may_be_chance else "")
        + " Failing that, `learn` from a labelled history and publish the result."
    )


def _unlabelled(fault: LabelFault, settings: Settings) -> str:
    if settings.audit_rate is not None:
        way_out = 'Label every decision marked "audit": true, or lower --audit-rate until you can.'
    elif fault.may_be_chance:
        way_out = (
            "If chance alone decides which get one, use --missing-at-random. Otherwise label a "
            "random sample, with --audit-rate."
        )
    else:
        way_out = f"--silence-means-correct covers only acts that it names. {_LABEL_HELD_CASES}"
    return (
        f"{percent(fault.share)} of settled cases have no outcome. The upper bound and re-learning "
        f"count them as wrong, so fewer cases are acted on. {way_out}"
    )


def _only_errors(settings: Settings) -> str:
    if settings.silence_means_correct:
        return (
            "Only errors are reported for acted cases, and --silence-means-correct did not cover "
            "all of them when they were decided, which overstates the error rate. Once it names "
            "each action for which no news is good news, `resume` ends an alarm that this raised."
        )
    return (
        "Only errors are reported for acted cases, which reads as a 100% error rate. If no "
        "news means the action was right, name it in --silence-means-correct."
    )
