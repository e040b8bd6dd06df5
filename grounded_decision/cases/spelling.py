"""One spelling for each id, action, segment and truth value, however its source wrote it."""

import math
import re
from collections import Counter
from collections.abc import Collection
from decimal import Decimal
from functools import lru_cache
from uuid import UUID

# Where a number, a truth value or a time is expected. As a segment, "NA" is Namibia.
ABSENT_WORDS = ("", "na", "n/a", "#n/a", "null", "none", "\\n", "<na>", "nat")
# A whole number with a fraction of zeros. Other text is left alone: "1.10" may be a version.
_WHOLE_WITH_ZEROS = re.compile(r"(0|-?[1-9][0-9]*)\.0+\Z")

# Spreadsheets save truth values in the language that they run in.
_TRUE_WORDS = ("true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar")
_FALSE_WORDS = ("false", "falsch", "faux", "falso", "onwaar")
_TRUTH_NAMES = dict.fromkeys((*_TRUE_WORDS, "t"), "true") | dict.fromkeys(
    (*_FALSE_WORDS, "f"), "false"
)
_TRUTHS = (
    {word: name == "true" for word, name in _TRUTH_NAMES.items()}
    | dict.fromkeys(("yes", "y", "1", "1,0"), True)
    | dict.fromkeys(("no", "n", "0", "0,0"), False)
)


def spell(value: object) -> str:
    """A single value as text. Absent is "". Raises ValueError with what it must be."""
    if isinstance(value, str):
        whole = _WHOLE_WITH_ZEROS.match(value) if value.endswith("0") else None
        return whole[1] if whole else value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
    if isinstance(value, Decimal):
        whole_number = value.is_finite() and value == value.to_integral_value()
        return spell(int(value) if whole_number else float(value))
    if isinstance(value, bytes):
        return spell(_binary(value))
    if isinstance(value, dict | list | tuple):
        raise ValueError("must be a single value, not an object or a list")
    # A numpy scalar is spelt as the Python value that it holds.
    return spell(value.item()) if hasattr(value, "item") else str(value)


def is_absent(value: object) -> bool:
    if isinstance(value, str):
        return len(value) < 20 and value.strip().lower() in ABSENT_WORDS
    return value is None or (isinstance(value, float) and math.isnan(value))


def spell_id(value: object) -> str:
    if isinstance(value, bool):
        raise ValueError("must be text or a number")
    if isinstance(value, float) and abs(value) >= 2**53:
        raise ValueError(
            "must keep all its digits, which a floating-point number this large cannot"
        )
    return spell(value)


def spell_name(value: object, known: Collection[str] = ()) -> str:
    """An action or a segment, as one of `known` spells it if that is the same value.

    An exact match comes first, since params of format 1 may certify both `1` and `1.0`.
    """
    if isinstance(value, str | float) and str(value) in known:
        return str(value)
    name = spell(value)
    name = name.lower() if name.lower() in ("true", "false") else name
    if not known or name in known:
        return name
    aliases, truths, padded = _aliases(tuple(known))
    same = padded.get(name) if isinstance(value, float) else None
    return same or aliases.get(name) or truths.get(name.lower()) or name


def spell_column(values: Collection[object], known: Collection[str] = ()) -> list[str]:
    """The distinct values of a whole column, which alone can show that `t` means true."""
    names = [spell_name(value, known) for value in values]
    truths = _as_truth_values(names)
    if not {"true", "false"} <= set(truths.values()):
        return names
    return [name if name in known else truths[name] for name in names]


def truth(value: object) -> bool | None:
    """What a value says in a field of truth values, if anything."""
    if isinstance(value, dict | list):
        return None
    return _TRUTHS.get(spell(spell(value).strip().lower()))


@lru_cache(maxsize=256)
def _aliases(known: tuple[str, ...]) -> tuple[dict[str, str], ...]:
    """The known names by their one spelling, as truth values, and as numbers without padding."""
    truths = _as_truth_values(known)
    ways = (
        [(spell_name(name), name) for name in known],
        [
            (word, name)
            for name in truths
            for word, as_ in _TRUTH_NAMES.items()
            if as_ == truths[name]
        ],
        [(name.rstrip("0"), name) for name in known if "." in name],
    )
    # An alias of two names stands for neither.
    counts = [Counter(alias for alias, _ in pairs) for pairs in ways]
    return tuple(
        {alias: name for alias, name in pairs if count[alias] == 1}
        for pairs, count in zip(ways, counts, strict=True)
    )


def _as_truth_values(names: Collection[str]) -> dict[str, str]:
    """Each name as "true" or "false", or nothing if one of them is neither."""
    if all(not name or name.lower() in _TRUTH_NAMES for name in names):
        return {name: _TRUTH_NAMES.get(name.lower(), "") for name in names}
    return {}


def _binary(value: bytes) -> str:
    text = value.decode(errors="surrogateescape")
    if text.isprintable():
        return text
    return str(UUID(bytes=value)) if len(value) == 16 else value.hex()
