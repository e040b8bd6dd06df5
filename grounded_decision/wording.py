"""How numbers, times and users' names are written in every message."""

from collections.abc import Collection
from datetime import UTC, datetime

MOST_NAMES_SHOWN = 8


def percent(share: float) -> str:
    """A share that was measured."""
    return f"{100 * share:.3g}%"


def exact_percent(share: float) -> str:
    """A target or a confidence, with every digit that was given."""
    return f"{share * 100:.12g}%"


def moment(at_ms: int) -> str:
    return datetime.fromtimestamp(at_ms // 1000, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def listed(names: Collection[str], most: int = MOST_NAMES_SHOWN) -> str:
    """Users' names, quoted so that no control character in them reaches a terminal."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:80]) for name in sorted(names)[:most]) + more
