"""Python numbers as an array, several times as fast as numpy converts a list."""

import struct
from collections.abc import Sequence

import numpy as np

from grounded_decision.cases.table import Floats


def floats(values: Sequence[float | None]) -> Floats:
    """A read-only array, with NaN for None. Any other non-number raises `struct.error`."""
    pack = struct.Struct(f"{len(values)}d").pack
    try:
        return np.frombuffer(pack(*values))
    except struct.error:
        return np.frombuffer(pack(*[np.nan if value is None else value for value in values]))
