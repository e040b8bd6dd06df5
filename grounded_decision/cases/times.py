"""Times as people and programs write them, in milliseconds since 1970."""

import re
from datetime import UTC, datetime

# In each unit these numbers mean 2001 to 2286, so no number has two meanings.
UNIX_RANGE_S = (10**9, 10**10)
EARLIEST_MS = UNIX_RANGE_S[0] * 1000
UNITS_IN_A_SECOND = (1, 10**3, 10**6, 10**9)

# What BigQuery, Go and Java put after the time.
_ZONE_NAME = re.compile(r"\s*(?:UTC|GMT)$|(?<=[Z\d])\[[\w/+-]+\]$")
_OFFSET = re.compile(r"\s+(?=[+-]\d\d(?::?\d\d)?$)")
_NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:[eE]\+?\d+)?")
# A date alone, and MySQL's time for none.
_NO_MOMENT = re.compile(r"|\d{4}[-/]?\d\d[-/]?\d\d|0000-00-00.*")


def time_ms(value: object) -> int:
    """ISO 8601, where no zone means UTC, or Unix time in any unit. Else raises ValueError."""
    if isinstance(value, str):
        try:
            moment = None if _is_number(value) else datetime.fromisoformat(value)
        except ValueError:
            text = _OFFSET.sub("", _ZONE_NAME.sub("", value.strip()))
            moment = datetime.fromisoformat(text.replace("/", "-").upper())
        if moment is not None:
            return round(
                (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1e3
            )
        value = float(value)
    if isinstance(value, int | float):
        for units in UNITS_IN_A_SECOND:
            if UNIX_RANGE_S[0] * units <= value < UNIX_RANGE_S[1] * units:
                return round(value * 1000 / units)
    raise ValueError("not a time")


def ordering_time_ms(value: object) -> int | None:
    """None for a time that cannot order outcomes: a date alone, or an unset one such as year 1."""
    if value is None or (type(value) is str and _NO_MOMENT.fullmatch(value)):
        return None
    try:
        stated = time_ms(value)
    except ValueError:
        if type(value) in (int, float) or (type(value) is str and _is_number(value)):
            return None
        raise
    return stated if stated >= EARLIEST_MS else None


def _is_number(text: str) -> bool:
    return text[4:5] != "-" and bool(_NUMBER.fullmatch(text.strip())) and len(text) != 8
