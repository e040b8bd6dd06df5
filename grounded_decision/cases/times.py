"""Times as people and programs write them, in milliseconds since 1970."""

import re
from contextlib import suppress
from datetime import UTC, datetime

# Unix times are read from here, in 2001, to 2286, so that no number fits two units.
EARLIEST_MS = 10**12
_UNITS_IN_A_SECOND = (1, 10**3, 10**6, 10**9)

# What BigQuery, Go and Java put after the time.
_ZONE_NAME = re.compile(r"\s*(?:UTC|GMT)$|(?<=[Z\d])\[[\w/+-]+\]$")
_OFFSET = re.compile(r"\s+(?=[+-]\d\d(?::?\d\d)?$)")
_ONE_DIGIT = re.compile(r"(?<![\d.])(\d)(?!\d)")
_NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:[eE]\+?\d+)?")
# A date alone, and MySQL's time for none.
_NO_MOMENT = re.compile(r"\d{4}[-/]?\d\d[-/]?\d\d|0000-00-00.*")


def time_ms(value: object) -> int:
    """ISO 8601, where no zone means UTC, or Unix time in any unit."""
    if isinstance(value, str):
        value = float(value) if _is_number(value) else _parsed(value)
    if isinstance(value, datetime):
        return round((value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp() * 1000)
    if isinstance(value, int | float):
        for units in _UNITS_IN_A_SECOND:
            if 10**9 * units <= value < 10**10 * units:
                return round(value * 1000 / units)
    raise ValueError("must have the year first, as 2026-01-31T09:30:00Z has, or be Unix time")


def outcome_time_ms(value: object) -> int:
    """0 for a date alone, and for a number that is no time, such as the -1 of an unset one."""
    if isinstance(value, str) and _NO_MOMENT.fullmatch(value):
        return 0
    try:
        return time_ms(value)
    except ValueError:
        if type(value) in (int, float) or (isinstance(value, str) and _is_number(value)):
            return 0
        raise


def _parsed(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text.removesuffix(" UTC").removesuffix("[UTC]"))
    text = _OFFSET.sub("", _ZONE_NAME.sub("", text.strip())).replace("/", "-").upper()
    with suppress(ValueError):
        return datetime.fromisoformat(_ONE_DIGIT.sub(r"0\1", text))
    return None


def _is_number(text: str) -> bool:
    return text[4:5] != "-" and bool(_NUMBER.fullmatch(text.strip())) and len(text) != 8
