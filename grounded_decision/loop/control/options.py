"""Where the monitor's options do not fit the params, each fault as a sentence with its remedy."""

from collections.abc import Collection

from grounded_decision.cases.spelling import spell_name
from grounded_decision.errors import UserError
from grounded_decision.loop.records.settings import Settings
from grounded_decision.policy.policy import Policy


def silent_actions(settings: Settings, known: Collection[str]) -> list[str]:
    """Those of --silence-means-correct, as `known` spells them."""
    return [spell_name(action, known) for action in settings.silence_means_correct]


def check_silent_actions(settings: Settings, policy: Policy | None) -> None:
    """A misspelt action would leave the real one with errors alone, which reads as 100%."""
    if fault := unknown_silent_actions(settings, _actions(policy), "the params"):
        raise UserError(fault)


def unknown_silent_actions(settings: Settings, known: Collection[str], source: str) -> str | None:
    unknown = [action for action in silent_actions(settings, known) if action not in known]
    if not (known and unknown):
        return None
    return (
        f"--silence-means-correct names {_listed(unknown)}, but the actions of {source} are "
        f"{_listed(known)}. Spell each as it is there, or leave it out."
    )


def mismatches(settings: Settings, policy: Policy | None) -> list[str]:
    notes = []
    if fault := unknown_silent_actions(settings, _actions(policy), "the params"):
        notes.append(fault)
    if policy and policy.cluster_by and settings.cluster_size == 1:
        notes.append(
            f"The params were learned with --cluster-by {policy.cluster_by!r}, but the monitor "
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


def _actions(policy: Policy | None) -> set[str]:
    segments = policy.segments.values() if policy else ()
    return {action for learned in segments for action in learned.actions}


def _listed(actions: Collection[str], most: int = 20) -> str:
    more = f" and {len(actions) - most:,} more" if len(actions) > most else ""
    return ", ".join(map(repr, sorted(actions)[:most])) + more
