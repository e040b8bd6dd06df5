"""Picks cases for audits and for probes."""

from hashlib import blake2b

import numpy as np

from grounded_decision.cases.table import Bools, Floats


def in_sample(case_ids: list[bytes], key: str, rate: float | Floats) -> Bools:
    """Keyed, so that nobody who picks case ids can tell which will be chosen."""
    secret = key.encode()[: blake2b.MAX_KEY_SIZE]
    digests = b"".join(
        [blake2b(case_id, key=secret, digest_size=4).digest() for case_id in case_ids]
    )
    return np.frombuffer(digests, "<u4") < rate * 2**32
