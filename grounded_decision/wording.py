"""How numbers, times and users' names are written in every message."""

import math
from collections.abc import Collection
from datetime import UTC, datetime
from decimal import Context, Decimal

MOST_NAMES_SHOWN = 8


def percent(share: float, target: float | None = None) -> str:
    """A share that was measured, with the digits that tell it from `target`, and from 100%."""
    if not math.isfinite(share):
        return f"{share}%"
    for digits in range(3, 18):
        rounded = _percentage(share, digits)
        if all(
            _side(rounded, _percentage(mark)) == _side(share, mark) for mark in (target or 1, 1)
        ):
            break
    return f"{rounded:f}%"


def exact_percent(share: float) -> str:
    """A target or a confidence, with every digit that was given."""
    return f"{_percentage(share, 12):f}%"


def amount(weight: float) -> str:
    """A sum of weights, such as money."""
    return f"{Decimal(f'{weight:.0f}' if weight >= 1000 else f'{weight:.4g}'):,f}"


def exact_amount(weight: float) -> str:
    """A weight that is a limit, with all its digits."""
    return f"{Decimal(repr(float(weight))).normalize():,f}"


def _percentage(share: float, digits: int = 17) -> Decimal:
    return Decimal(repr(float(share))).scaleb(2).normalize(Context(prec=digits))


def _side(value: float | Decimal, mark: float | Decimal) -> tuple[bool, bool]:
    return value < mark, value > mark


def moment(at_ms: int) -> str:
    return datetime.fromtimestamp(at_ms // 1000, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def listed(names: Collection[str], most: int = MOST_NAMES_SHOWN) -> str:
    """Users' names, quoted so that no control character in them reaches a terminal."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:80]) for name in sorted(names)[:most]) + more
