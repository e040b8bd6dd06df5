"""A short name for the data that params were learned from."""

import hashlib
import json

import numpy as np

from grounded_decision.learn.historical import PastCases, as_history

_CHUNK = 1 << 15


def dataset_fingerprint(cases: PastCases) -> str:
    """A hash of what the learner reads: evidence, actions, outcomes and `was_acted_on`, in order.

    It is taken over values, in a byte layout fixed here, so no file format, platform or library
    can change it.
    """
    history = as_history(cases)
    actions = history.cases.actions
    names = actions.names
    used = sorted(names[code] for code in np.flatnonzero(np.bincount(actions.codes)))
    digest = hashlib.sha256(json.dumps([len(history), used]).encode())
    digest.update(actions.lookup({name: i for i, name in enumerate(used)}, 0).astype("<i4").data)
    digest.update(history.action_was_correct.astype(np.int8).tobytes())
    digest.update(history.was_acted_on.astype(np.int8).tobytes())
    for column in history.cases.evidence:
        for start in range(0, len(column), _CHUNK):
            values = column[start : start + _CHUNK]
            absent = np.isnan(values)
            digest.update(np.packbits(absent).tobytes())
            # NaN has many bit patterns, so it is left out; adding 0 turns -0.0 into 0.0.
            present = values[~absent] if absent.any() else values
            digest.update((present + 0.0).astype("<f8", copy=False).tobytes())
    return "data@" + digest.hexdigest()[:12]
