"""A replay's finding in words, for the terminal and the report alike."""

from grounded_decision.explain.status import percent
from grounded_decision.replay.result import Summary


def rate(share: float | None) -> str:
    return "n/a" if share is None else percent(share)


def verdict(summary: Summary) -> str:
    if not summary.acts:
        return "The closed loop acted on no case."
    acted = f"The closed loop acted on {rate(summary.act_rate)} of cases"
    if summary.error_rate is None:
        return f"{acted}, and none of those has an outcome."
    side = "within" if summary.error_rate <= summary.max_risk else "above"
    return (
        f"{acted} at an error rate of {percent(summary.error_rate)}, {side} the target of "
        f"{percent(summary.max_risk)}."
    )


def comparison(summary: Summary) -> list[str]:
    sentences = []
    if (frozen := summary.frozen) and frozen.error_rate is not None:
        sentences.append(
            f"Left frozen, the first params would have acted on {rate(frozen.act_rate)} at an "
            f"error rate of {percent(frozen.error_rate)}: {frozen.errors:,} wrong acts, against "
            f"the closed loop's {summary.errors:,}."
        )
    above = sum((segment.error_rate or 0) > summary.max_risk for segment in summary.segments)
    if above and len(summary.segments) > 1:
        sentences.append(f"{above} of {len(summary.segments)} segments ended above the target.")
    return sentences
