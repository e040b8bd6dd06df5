"""The work of `export` after Kafka, on settled batches from six partitions, a hundredth repeated.

python -m benchmarks.export CASES FILE
"""

import sys
from pathlib import Path

import numpy as np

from grounded_decision.loop.export import CountedCases, write_export
from grounded_decision.loop.records.counts import Kind, Label
from grounded_decision.loop.records.settled import Settled
from grounded_decision.simulate import simulate
from grounded_decision.spool import spool_for
from tests.support.control_log import START_MS, ControlLog, policy

PARTITIONS, BATCH_CASES = 6, 8000


def batches(cases):
    rng, usual = np.random.default_rng(0), simulate(BATCH_CASES).cases
    texts = {"proposed_action": usual.actions.tolist(), "country": usual.fields["country"].tolist()}
    for partition in range(PARTITIONS):
        numbers = range(partition, cases, PARTITIONS)
        for start in range(0, len(numbers), BATCH_CASES):
            own = np.array(numbers[start : start + BATCH_CASES])
            rows = rng.integers(BATCH_CASES, size=len(own))
            batch = Settled.of(
                [b"payment-%012d" % number for number in own.tolist()],
                {name: values[: len(own)] for name, values in texts.items()},
                decided_at=START_MS + own,
                labelled_at=START_MS + own + 1000,
                kind=Kind.ACTED,
                label=Label.RIGHT,
                evidence=usual.evidence.T[rows],
            )
            yield from (batch, batch.take(slice(len(batch) // 100)))


if __name__ == "__main__":
    with spool_for(path := Path(sys.argv[2])) as spool:
        counted = CountedCases(spool, batches(int(sys.argv[1])))
        assert len(counted) == int(sys.argv[1])
        versions = ControlLog(policy()).state.history.listed
        write_export(counted, versions, path, missing_at_random=False)
