"""A short name for the data that params were learned from."""

import hashlib
import json

import numpy as np

from grounded_decision.learn.historical import PastCases, as_history

_CHUNK = 1 << 15


def dataset_fingerprint(cases: PastCases, weight_by: str | None = None) -> str:
    """A hash of what the learner reads: evidence, weights, actions, outcomes and `was_acted_on`.

    It is taken over values in their order, in a byte layout fixed here, so no file format,
    platform or library can change it.
    """
    history = as_history(cases, weight_by)
    actions = history.cases.actions
    names = actions.names
    used = sorted(names[code] for code in np.flatnonzero(np.bincount(actions.codes)))
    digest = hashlib.sha256(json.dumps([len(history), used]).encode())
    digest.update(actions.lookup({name: i for i, name in enumerate(used)}, 0).astype("<i4").data)
    digest.update(history.action_was_correct.astype(np.int8).tobytes())
    digest.update(history.was_acted_on.astype(np.int8).tobytes())
    weights = [history.cases.weights(weight_by)] if weight_by else []
    for column in (*history.cases.evidence, *weights):
        for start in range(0, len(column), _CHUNK):
            values = column[start : start + _CHUNK]
            absent = np.isnan(values)
            digest.update(np.packbits(absent).tobytes())
            # NaN has many bit patterns, so it is left out; adding 0 turns -0.0 into 0.0.
            present = values[~absent] if absent.any() else values
            digest.update((present + 0.0).astype("<f8", copy=False).tobytes())
    return "data@" + digest.hexdigest()[:12]
