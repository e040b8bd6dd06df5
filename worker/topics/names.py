"""The names of one deployment's topics and consumer groups."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from grounded_decision.errors import UserError

DEFAULT_APP = "grounded-decision"
ROLES = ("decide", "join", "monitor")
# Recorded in the control log beside the names of the topics.
LEDGER_PARTITIONS = "ledger_partitions"
_LEGAL = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,200}")


@dataclass(frozen=True)
class Names:
    app: str = DEFAULT_APP
    evidence: str = "evidence"
    outcomes: str = "outcomes"
    decisions: str = "decisions"

    def __post_init__(self) -> None:
        for name in (self.app, *self.user_topics.values()):
            if not _LEGAL.fullmatch(name):
                raise UserError(
                    f"{name!r} cannot name an app or a topic: "
                    "use up to 200 letters, digits, dots, hyphens and underscores."
                )
        if len(set(self.all_topics)) < len(self.all_topics):
            raise UserError(
                "Evidence, outcomes and decisions each need a topic of their own, "
                f"other than the internal ones ({', '.join(self.internal_topics)})."
            )

    def as_logged(self, topics: Mapping[str, str]) -> "Names":
        """With the users' topics that the control log records."""
        return replace(self, **{role: topics[role] for role in self.user_topics if role in topics})

    @property
    def user_topics(self) -> dict[str, str]:
        return {"evidence": self.evidence, "outcomes": self.outcomes, "decisions": self.decisions}

    @property
    def internal_topics(self) -> tuple[str, ...]:
        loop = self.control, self.ledger, self.counts, self.cutoffs, self.settled
        return *loop, self.status, self.dead_letters

    @property
    def all_topics(self) -> tuple[str, ...]:
        return *self.user_topics.values(), *self.internal_topics

    @property
    def control(self) -> str:
        return f"{self.app}.control"

    @property
    def ledger(self) -> str:
        return f"{self.app}.ledger"

    @property
    def counts(self) -> str:
        return f"{self.app}.counts"

    @property
    def cutoffs(self) -> str:
        return f"{self.app}.cutoffs"

    @property
    def settled(self) -> str:
        return f"{self.app}.settled"

    @property
    def status(self) -> str:
        return f"{self.app}.status"

    @property
    def dead_letters(self) -> str:
        return f"{self.app}.dead-letters"

    def group(self, role: str) -> str:
        return f"{self.app}.{role}"

    def inputs(self, role: str) -> list[str]:
        return {
            "decide": [self.evidence],
            "join": [self.outcomes, self.ledger],
            "monitor": [self.counts],
        }[role]
