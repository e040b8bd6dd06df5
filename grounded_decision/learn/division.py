"""Which of a history's cases each certificate is learned from: by model, segment and action."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from grounded_decision.cases.schema import MODEL
from grounded_decision.cases.spelling import spell_name
from grounded_decision.cases.table import Categories, History, Rows
from grounded_decision.errors import UserError
from grounded_decision.learn.findings import Finding
from grounded_decision.policy.policy import ACTION, MAX_SEGMENTS, segment_name
from grounded_decision.policy.target import RiskTarget
from grounded_decision.wording import listed

# One target for all actions, or each action's own.
Targets = RiskTarget | Mapping[str, RiskTarget]


class Segment(NamedTuple):
    rows: Rows
    target: RiskTarget
    action: str | None = None


def of_model(history: History, model: str | None) -> tuple[History, str | None, list[Finding]]:
    """Its cases, and its name as they spell it. If no case names a model, all are its own."""
    if model is None:
        return history, None, []
    column = history.cases.categories(MODEL)
    models = _used(column) - {""}
    if not (model := spell_name(model, models)).strip():
        raise UserError("the model must have a name")
    if models and model not in models:
        raise UserError(f"no case is of model {listed([model])}: the history has {listed(models)}")
    own = column.isin([model])
    if not models or own.all():
        return history, model, []
    others = len(history) - np.count_nonzero(own)
    left_out = Finding("other_models", others=others, cases=len(history), model=model)
    return history.take(own), model, [left_out]


def pooled_models(history: History) -> list[Finding]:
    models = _used(history.cases.categories(MODEL)) - {""}
    return [Finding("pooled_models", models=sorted(models))] if len(models) > 1 else []


def field_values(history: History, name: str, verb: str) -> Categories:
    values = history.cases.categories(name)
    if values.isin([""]).all():
        raise UserError(f"cannot {verb} by {name!r}: no case of the history has that field")
    return values


def divide(
    history: History, target: Targets, segment_by: str | None
) -> tuple[dict[str, Segment], list[Finding]]:
    """The segments by name, in order, and what belongs to none."""
    if isinstance(target, RiskTarget):
        if segment_by is None:
            return {"": Segment(slice(None), target)}, []
        by_value = _rows_by_value(field_values(history, segment_by, "segment"), segment_by)
        return {value: Segment(rows, target) for value, rows in by_value.items()}, []

    actions = history.cases.actions
    targets = _spelt(target, _used(actions))
    values = None if segment_by in (None, ACTION) else field_values(history, segment_by, "segment")
    segments: dict[str, Segment] = {}
    for action, own in targets.items():
        rows = np.flatnonzero(actions.isin([action]))
        if values is None:
            segments[action] = Segment(rows, own, action)
        else:
            for value, places in _rows_by_value(values.take(rows), segment_by).items():
                if (name := segment_name(value, action)) in segments:
                    raise UserError(f"two segments would be named {listed([name])}: rename one")
                segments[name] = Segment(rows[places], own, action)
        if len(segments) > MAX_SEGMENTS:
            raise UserError(
                f"at most {MAX_SEGMENTS} segments are supported, and each action with a target "
                "has its own: merge the rare ones"
            )
    found = []
    if untargeted := _used(actions) - targets.keys():
        others = np.count_nonzero(actions.isin(untargeted))
        found.append(Finding("untargeted", actions=untargeted, others=others, cases=len(history)))
    return dict(sorted(segments.items())), found


def _spelt(targets: Mapping[str, RiskTarget], actions: set[str]) -> dict[str, RiskTarget]:
    """By action as the history spells it."""
    given = list(targets.values()) if isinstance(targets, Mapping) else []
    if not given or not all(isinstance(target, RiskTarget) for target in given):
        raise UserError("the target must be a RiskTarget, or map each action to one")
    if len({(target.confidence, target.measure) for target in given}) > 1:
        raise UserError("the actions' targets must have the same confidence and measure")
    spelt = {spell_name(action, actions): target for action, target in targets.items()}
    if len(spelt) < len(targets):
        raise UserError("an action is given two targets")
    if absent := spelt.keys() - actions:
        raise UserError(
            f"a target is given for {listed(absent)}, which no case proposes: the history's "
            f"actions are {listed(actions)}"
        )
    return spelt


def _used(values: Categories) -> set[str]:
    return {values.names[code] for code in np.flatnonzero(np.bincount(values.codes))}


def _rows_by_value(values: Categories, field: str | None) -> dict[str, Rows]:
    if len(names := sorted(_used(values))) > MAX_SEGMENTS:
        raise UserError(
            f"{field!r} has {len(names):,} different values, and at most {MAX_SEGMENTS} segments "
            "are supported: merge the rare ones"
        )
    segments = values.lookup({name: index for index, name in enumerate(names)}, 0).astype(np.int8)
    rows = np.split(np.argsort(segments, kind="stable"), np.cumsum(np.bincount(segments))[:-1])
    return dict(zip(names, rows, strict=True))
