"""The params of several models, in force side by side under one promise."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from grounded_decision.cases.schema import MODEL
from grounded_decision.errors import UserError
from grounded_decision.policy.params import LearnedParameters
from grounded_decision.policy.policy import ACTION, MAX_SEGMENTS, Policy
from grounded_decision.policy.target import RiskTarget, loosest

MAX_MODELS = 8


class Certificate(NamedTuple):
    model: str
    segment: str
    learned: LearnedParameters


def _shared(policy: Policy) -> dict[str, object]:
    """What describes the app's events and its promise, by the option that sets it."""
    return {
        "--segment-by or targets by action": policy.divided_by,
        "--weight-by": policy.weight_by,
        "--measure": policy.target.measure,
        "--actions": policy.classifier_actions,
        "--cluster-by": policy.cluster_by,
    }


def describe_model(model: str) -> str:
    return f"model {model!r}" if model else "no particular model"


@dataclass(frozen=True)
class Models:
    """Params that name no model are under "", and serve every case whose model has none."""

    # In the order in which the models came.
    policies: dict[str, Policy]
    # Their cases are held, even while there are params that name no model.
    retired: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if not 1 <= len(self.policies) <= MAX_MODELS:
            raise UserError(f"1 to {MAX_MODELS} models can be in force: retire one first")
        for model, policy in self.policies.items():
            for option, value in _shared(policy).items():
                if value != _shared(self.newest)[option]:
                    raise UserError(
                        f"the params for {describe_model(model)} and those for "
                        f"{describe_model(self.newest.model or '')} differ in {option}. "
                        "Side by side they keep one promise: learn them alike, or retire one"
                    )
        if len(self.segments) > MAX_SEGMENTS:
            raise UserError(f"the models together have over {MAX_SEGMENTS} segments")

    @classmethod
    def of(cls, policies: "Policy | Models | Iterable[Policy]") -> "Models":
        if isinstance(policies, Models):
            return policies
        by_model: dict[str, Policy] = {}
        for policy in [policies] if isinstance(policies, Policy) else policies:
            if by_model.setdefault(model := policy.model or "", policy) != policy:
                raise UserError(f"two different params are given for {describe_model(model)}")
        return cls(by_model)

    def with_policy(self, policy: Policy) -> Self:
        model = policy.model or ""
        return type(self)({**self.policies, model: policy}, self.retired - {model})

    def without(self, model: str) -> Self:
        others = {name: each for name, each in self.policies.items() if name != model}
        return type(self)(others, self.retired | {model} if model and "" in others else frozenset())

    @cached_property
    def places(self) -> dict[str, int]:
        """Of each model in `policies`, or -1 if it is retired. Any other has the place of ""."""
        return dict.fromkeys(self.retired, -1) | {m: at for at, m in enumerate(self.policies)}

    @property
    def newest(self) -> Policy:
        """That of the model that came last."""
        return next(reversed(self.policies.values()))

    @cached_property
    def certificates(self) -> list[Certificate]:
        return [
            Certificate(model, name, learned)
            for model, policy in self.policies.items()
            for name, learned in policy.segments.items()
        ]

    @cached_property
    def segments(self) -> dict[str, dict[str, LearnedParameters]]:
        """Each segment that any model has, with its params by model."""
        segments: dict[str, dict[str, LearnedParameters]] = {}
        for model, name, learned in self.certificates:
            segments.setdefault(name, {})[model] = learned
        return segments

    @cached_property
    def keys(self) -> dict[str, tuple[str, ...]]:
        return {name: key for each in self.policies.values() for name, key in each.keys.items()}

    @cached_property
    def targets(self) -> dict[str, RiskTarget]:
        """By segment, what holds whichever model decides."""
        return {
            name: loosest(learned.target for learned in by_model.values())
            for name, by_model in self.segments.items()
        }

    def action_of(self, segment: str) -> str | None:
        """The segment's one action, if segments are by action."""
        return self.keys[segment][-1] if ACTION in self.newest.divided_by else None

    def actions_of(self, segment: str) -> set[str]:
        return {action for each in self.segments[segment].values() for action in each.actions}

    @property
    def weight_by(self) -> str | None:
        return self.newest.weight_by

    @property
    def classifier_actions(self) -> tuple[str, ...]:
        return self.newest.classifier_actions

    @cached_property
    def required_fields(self) -> tuple[str, ...]:
        every = [policy.required_fields for policy in self.policies.values()]
        return tuple(name for name in every[0] if all(name in each for each in every))

    @cached_property
    def field_names(self) -> tuple[str, ...]:
        names = [name for each in self.policies.values() for name in each.field_names]
        return tuple(dict.fromkeys(names + [MODEL] * bool(self.retired)))

    def known_values(self, field: str) -> Collection[str]:
        return {value for each in self.policies.values() for value in each.known_values(field)}


# What cases can be read and decided under.
Params = Policy | Models
