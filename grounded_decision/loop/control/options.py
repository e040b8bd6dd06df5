"""Where the monitor's options do not fit the params, each fault as a sentence with its remedy."""

from collections.abc import Collection

from grounded_decision.cases.spelling import spell_name
from grounded_decision.errors import UserError
from grounded_decision.loop.records.settings import Settings
from grounded_decision.policy.models import Models, Params
from grounded_decision.policy.policy import Policy
from grounded_decision.wording import exact_amount, exact_percent, listed


def silent_actions(settings: Settings, known: Collection[str]) -> list[str]:
    """Those of --silence-means-correct, as `known` spells them."""
    return [spell_name(action, known) for action in settings.silence_means_correct]


def unfit(params: Params | None, settings: Settings | None) -> str | None:
    """Why these params may not act under these settings, if they may not."""
    if params is None or settings is None:
        return None
    for policy in Models.of(params).policies.values():
        if fault := _unfit_targets(policy, settings) or _unfit_weights(policy, settings):
            option, how = fault
            return (
                f"{policy.fingerprint} was learned {how}: learn again with that target, or run "
                f"without {option}"
            )
    return None


def _unfit_targets(policy: Policy, settings: Settings) -> tuple[str, str] | None:
    actions = dict(
        zip(policy.segments, map(Models.of(policy).action_of, policy.segments), strict=True)
    )
    known = set(filter(None, actions.values()))
    for action in settings.max_risk if isinstance(settings.max_risk, dict) else ():
        if spell_name(action, known) not in known:
            return "--max-risk", f"with no target for {action!r} alone, which --max-risk gives"
    for name, learned in policy.segments.items():
        own, asked = learned.target.max_risk, settings.max_risk_of(actions[name])
        if asked and own > asked:
            whose = f" of {learned.action!r}" if learned.action else ""
            above = f"above --max-risk {exact_percent(asked)}"
            return "--max-risk", f"for a risk{whose} of {exact_percent(own)}, {above}"
    return None


def _unfit_weights(policy: Policy, settings: Settings) -> tuple[str, str] | None:
    if settings.weight_by not in (None, policy.weight_by):
        return "--weight-by", f"without --weight-by {settings.weight_by!r}"
    cap = max(learned.weight_cap for learned in policy.segments.values())
    if settings.weight_cap is not None and cap > settings.weight_cap:
        above = f"above --weight-cap {exact_amount(settings.weight_cap)}"
        return "--weight-cap", f"with a cap of {exact_amount(cap)}, {above}"
    return None


def check_silent_actions(settings: Settings, policy: Params | None) -> None:
    """A misspelt action would leave the real one with errors alone, which reads as 100%."""
    if fault := unknown_silent_actions(settings, _actions(policy), "the params"):
        raise UserError(fault)


def unknown_silent_actions(settings: Settings, known: Collection[str], source: str) -> str | None:
    unknown = [action for action in silent_actions(settings, known) if action not in known]
    if not (known and unknown):
        return None
    return (
        f"--silence-means-correct names {listed(unknown)}, but the actions of {source} are "
        f"{listed(known, 20)}. Spell each as it is there, or leave it out."
    )


def mismatches(settings: Settings, policy: Params | None) -> list[str]:
    notes, cluster_by = [], Models.of(policy).newest.cluster_by if policy else None
    if fault := unknown_silent_actions(settings, _actions(policy), "the params"):
        notes.append(fault)
    if cluster_by and settings.cluster_size == 1:
        notes.append(
            f"The params were learned with --cluster-by {cluster_by!r}, but the monitor "
            "takes every case as independent, so it can raise false alarms and its upper bound is "
            "too low. Set --cluster-size to the most cases that one cluster can have."
        )
    return notes


def unknown_clusters(settings: Settings, cluster_by: str | None) -> str | None:
    """Cases of one cluster would pass for separate trials, and fall on both sides of the split."""
    if settings.cluster_size == 1 or cluster_by is not None:
        return None
    return (
        f"--cluster-size {settings.cluster_size} says that cases share outcomes, but no params "
        "name the field that tells which. Run `learn --cluster-by FIELD` and publish the result; "
        "re-learning then works from those params."
    )


def _actions(policy: Params | None) -> set[str]:
    certificates = Models.of(policy).certificates if policy else ()
    return {action for each in certificates for action in each.learned.actions}
