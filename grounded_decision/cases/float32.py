"""Models often give float32 scores, which programs print in several ways: 0.64, 0.6399999856."""

import math

import numpy as np

from grounded_decision.cases.table import Floats


def could_be_float32(scores: Floats) -> bool:
    """Whether the scores look like float32s, in full or printed, and no two are the same one."""
    scores = scores[np.isfinite(scores)]
    if not len(scores) or np.abs(scores).max() > 1e38:
        return False
    for score in scores[:: 1 + len(scores) // 200].tolist():
        short = float(f"{score:.9g}") == score or abs(round(score, 10) - score) < 1e-16
        if not short and not math.isclose(score, float(np.float32(score)), rel_tol=1e-9):
            return False
    ordered = np.sort(scores)
    singles = ordered.astype(np.float32)
    return bool(np.array_equal(ordered[1:] == ordered[:-1], singles[1:] == singles[:-1]))
