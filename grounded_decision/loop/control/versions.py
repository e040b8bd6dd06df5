"""Every version of the params that has been in force, and the way back through them."""

from collections import defaultdict
from typing import Literal

import msgspec

from grounded_decision.errors import UserError
from grounded_decision.loop.records.control import Record
from grounded_decision.policy.policy import Policy

# Every process holds these in memory. Older versions stay listed, and in the log.
ROLLBACK_DEPTH = 200

Origin = Literal["published", "promoted", "approved", "rolled_back", "retired", "candidate"]


class Version(msgspec.Struct, frozen=True, kw_only=True):
    """One line of `params list`."""

    fingerprint: str
    offset: int
    at_ms: int
    by: str
    origin: Origin
    certified: bool
    in_force: bool = False
    model: str | None = None
    weight_by: str | None = None
    # For what re-learning made: its segment, and both act rates on the attempt's sample.
    segment: str | None = None
    act_rate: float | None = None
    incumbent_act_rate: float | None = None


class Versions:
    def __init__(self, wanted: str | None = None) -> None:
        """The params of the version `wanted` are kept as `found`, however old they get."""
        self.listed: list[Version] = []
        self.found: Policy | None = None
        self._wanted = wanted
        self._ever: set[str] = set()
        self._policies: dict[str, Policy] = {}
        # By model. Each replaced the one before it, and the last is in force unless it is retired.
        self._trails: defaultdict[str, list[str]] = defaultdict(list)

    def __contains__(self, fingerprint: str) -> bool:
        return fingerprint in self._ever

    def add(
        self,
        policy: Policy,
        offset: int,
        record: Record,
        origin: Origin,
        segment: str | None = None,
        act_rates: tuple[float, float] | tuple[None, None] = (None, None),
    ) -> None:
        fingerprint, trail = policy.fingerprint, self._trails[policy.model or ""]
        self._ever.add(fingerprint)
        self.listed.append(
            Version(
                fingerprint=fingerprint,
                offset=offset,
                at_ms=record.at_ms,
                by=record.by,
                origin=origin,
                certified=policy.certified,
                model=policy.model,
                weight_by=policy.weight_by,
                segment=segment,
                act_rate=act_rates[0],
                incumbent_act_rate=act_rates[1],
            )
        )
        if origin == "rolled_back" and fingerprint in trail:
            # A second rollback goes further back. It never returns to what was just rejected.
            while trail[-1] != fingerprint:
                trail.pop()
        elif trail[-1:] != [fingerprint]:
            trail.append(fingerprint)
        if fingerprint == self._wanted:
            self.found = policy
        self._policies.pop(fingerprint, None)
        self._policies[fingerprint] = policy
        if len(self._policies) > ROLLBACK_DEPTH:
            del self._policies[next(iter(self._policies))]

    def earlier(self, fingerprint: str | None, model: str = "") -> Policy:
        """The params that a rollback would restore: this version, or the model's last but one."""
        if fingerprint is None:
            if len(trail := self._trails.get(model, [])) < 2:
                instead = f" for model {model!r}; `params retire` withdraws it" if model else ""
                raise UserError(f"there are no earlier params to go back to{instead}")
            fingerprint = trail[-2]
        fingerprint = full_fingerprint(fingerprint)
        if fingerprint not in self:
            raise UserError(f"{fingerprint} has never been in force: see `params list`")
        if fingerprint not in self._policies:
            raise UserError(
                f"{fingerprint} is over {ROLLBACK_DEPTH} versions old: save it with "
                "`params show --save`, and publish that file"
            )
        return self._policies[fingerprint]


def full_fingerprint(typed: str) -> str:
    return "params@" + typed.strip().lower().removeprefix("params@")
