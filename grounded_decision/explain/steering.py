"""What steering does to a segment, in words."""

from grounded_decision.loop.records.settings import Settings
from grounded_decision.loop.steer.status import SteeringStatus
from grounded_decision.wording import amount, percent


def on_steering(
    steering: SteeringStatus, settings: Settings, weight_by: str | None = None
) -> list[str]:
    notes = []
    if steering.share_held:
        where = "" if steering.cutoff is None else f", those that score above {steering.cutoff:.4g}"
        if steering.cutoff_by_model:
            where = ", those that each model scores highest"
        if steering.forecast_error_rate is None:
            where = ", whatever their score"
        probes = f" It acts on {percent(steering.probe_rate)} of them to learn their outcomes."
        notes.append(
            f"Steering holds a further {percent(steering.share_held)} of cases{where}, and "
            f"reopens by itself.{probes * bool(steering.probe_rate)} Its result is measured, not "
            "proved."
        )
    elif settings.steer == "both" and steering.cutoff is not None and steering.budget > 0:
        notes.append(
            f"Steering spends its budget on scores up to {steering.cutoff:.4g}. Past the params' "
            "own cut-off, no certificate covers them."
        )
    if steering.over_capacity:
        debt = f"{amount(-steering.budget)} " + (f"of {weight_by!r}" if weight_by else "errors")
        notes.append(
            f"The error budget is {debt} in debt, and --max-hold-rate "
            "keeps steering from holding enough to repay it. Raise that, or mend the model."
        )
    elif steering.debt_unrepayable:
        notes.append(
            "No cut-off can restore the error budget: errors are too common even at low scores. "
            "Mend the model or the outcomes."
        )
    return notes
