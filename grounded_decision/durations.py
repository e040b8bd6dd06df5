"""Lengths of time as people type them: 500ms, 30s, 5m, 12h, 60d, 10y."""

import re
from datetime import timedelta

from grounded_decision.errors import UserError

_UNITS = {
    "y": timedelta(days=365),
    "d": timedelta(days=1),
    "h": timedelta(hours=1),
    "m": timedelta(minutes=1),
    "s": timedelta(seconds=1),
    "ms": timedelta(milliseconds=1),
}
# Units are lower case only: 3M could be minutes or months.
_DURATION = re.compile(r"\s*([0-9]{1,15}(?:\.[0-9]{1,9})?)\s*(ms|s|m|h|d|y)\s*")
_LONGEST = 100_000 * _UNITS["y"]


def parse_duration(text: str) -> timedelta:
    """Read a number and a unit. A year is 365 days and `m` is minutes."""
    match = _DURATION.fullmatch(text)
    if not match:
        raise UserError(
            f"{text!r} is not a duration. Give a number and a unit, "
            "such as 500ms, 30s, 5m, 12h, 60d or 10y."
        )
    amount, unit = float(match[1]), _UNITS[match[2]]
    if amount > _LONGEST / unit:
        raise UserError(f"{text!r} is longer than the limit of {format_duration(_LONGEST)}.")
    return amount * unit


def format_duration(duration: timedelta) -> str:
    """The duration to the millisecond, in the largest unit that divides it."""
    milliseconds = round(duration / _UNITS["ms"])
    if milliseconds == 0:
        return "0s"
    rounded = milliseconds * _UNITS["ms"]
    name = next(name for name, unit in _UNITS.items() if not rounded % unit)
    return f"{rounded // _UNITS[name]}{name}"
