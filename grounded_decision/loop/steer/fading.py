"""Sums that forget: each new row pushes the older ones further into the past."""

import numpy as np

from grounded_decision.cases.table import Floats


def fade(sums: Floats, rows: Floats, steps: Floats, weights: Floats | float = 1.0) -> Floats:
    """`sums` with `rows` added in order, for one memory or for a row of `sums` for each of several.

    `steps` says how far each row moves each memory on: a step of 1 fades all before it by a factor
    of e. The result is the same however the rows are split between calls.
    """
    steps = steps + 1e-12
    later = steps[..., ::-1].cumsum(axis=-1)[..., ::-1] - steps
    # The first cases of a row have faded by the time that its last ones are added.
    own = -np.expm1(-steps) / steps
    before = np.exp(-steps.sum(axis=-1, keepdims=True))
    faded: Floats = sums * before + (np.exp(-later) * own * weights) @ rows
    return faded
