"""The join under crashes, stale or wiped disks, repeats, reordering and lag, against a model."""

import random

import pytest

from grounded_decision.loop.join import MemoryStore, archive, index, runs
from grounded_decision.loop.join.partition import stored_offset
from grounded_decision.loop.records.counts import (
    COUNTED_KINDS,
    DELAYS_AT,
    HEADS_AT,
    NO_RUNG,
    Kind,
    Label,
)
from grounded_decision.loop.records.ledger import Life
from tests.support.joining import (
    START_MS,
    WINDOW_MS,
    DrivenJoin,
    decisions,
    outcomes,
    time_passes,
    watermark,
)


def model(decided, reported):
    """By case: whether it was acted on, and its outcome as 1, 0 or -1."""
    cases = {}
    for case_id, acted in decided:
        cases[case_id] = (acted or cases.get(case_id, (False,))[0], -1)
    for case_id, correct, _ in sorted(reported, key=lambda sent: (sent[2], not sent[1])):
        if case_id in cases:
            cases[case_id] = (cases[case_id][0], int(correct))
    return cases


def weight_of(case_id, acted):
    """A case that is sent again may weigh otherwise."""
    return 1_000_003 * int(case_id[1:]) + acted


def traffic(rng, cases=300, span_ms=6 * WINDOW_MS):
    """Each topic's records with their arrival times. All about one case lie within a window."""
    evidence, results = [], []
    for number in range(cases):
        case_id, at = f"c{number}", START_MS + rng.randrange(span_ms)
        if rng.random() < 0.97:
            for _ in range(rng.choice([1, 1, 1, 2, 3])):
                evidence.append((at + rng.randrange(3000), (case_id, rng.random() < 0.6)))
        for _ in range(rng.choice([0, 1, 1, 2, 4])):
            sent = (case_id, rng.random() < 0.7, rng.randrange(3))
            results.append((at + rng.randrange(-3000, 6000), sent))
    return sorted(evidence), sorted(results)


def write_ledger(rng, evidence, results):
    """Yields entries as two writers would, each of which stalls now and then for many windows."""
    queues = {"evidence": list(evidence), "outcomes": list(results)}
    stalled_until, now = dict.fromkeys(queues, 0), START_MS - 4000
    while any(queues.values()):
        now += rng.randrange(1, 700)
        for source, queue in queues.items():
            if rng.random() < 0.008:
                stalled_until[source] = now + rng.randrange(3 * WINDOW_MS)
            if now < stalled_until[source]:
                continue
            due = [sent for at, sent in queue if at <= now]
            del queue[: len(due)]
            rng.shuffle(due)
            if due and source == "evidence":
                ids, acted = zip(*due, strict=True)
                yield decisions(
                    ids,
                    now,
                    acted,
                    activation=now // 7000,
                    segment=[rng.randrange(-1, 3) for _ in ids],
                    parts=list(map(weight_of, ids, acted)),
                    rung=[rng.randrange(3) for _ in ids],
                )
            elif due:
                yield outcomes(*zip(*due, strict=True), now)
            if rng.random() < 0.6:
                yield watermark(source, now)
                if source == "outcomes":
                    yield Life(now, now, True)
    yield Life(now + 3 * WINDOW_MS, now, True)
    yield from time_passes(now + 3 * WINDOW_MS)


@pytest.mark.parametrize("seed", range(25))
def test_counts_and_settled_cases_equal_the_models(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(archive, "CASES_PER_STEP", rng.choice([5, 1000]))
    monkeypatch.setattr(MemoryStore, "rows_in_memory", rng.choice([1, 40, 10**5]))
    monkeypatch.setattr(index, "SMALL_RUN", rng.choice([0, 20]))
    monkeypatch.setattr(runs, "_FILTERED_FROM", 4)
    monkeypatch.setattr(index, "LARGEST_RUN", rng.choice([60, 10**6]))
    evidence, results = traffic(rng)
    driven, disks, rebuilds = DrivenJoin(), [], 0

    def crash():
        store = rng.choice([driven.store, MemoryStore(), *disks[-3:]])
        reached, checkpoint = stored_offset(store), driven.checkpoint
        usable = reached is not None and reached >= (checkpoint.replay_from if checkpoint else 0)
        driven.restart(store if usable else MemoryStore())
        return not usable and checkpoint is not None and checkpoint.replay_from > 0

    for entry in write_ledger(rng, evidence, results):
        driven.append(entry)
        if rng.random() < 0.4:
            driven.read(rng.choice([1, 5, 500]))
        if rng.random() < 0.3 and not driven.join.restoring:
            dies = rng.random() < 0.1
            driven.publish(then_crash=dies)
            rebuilds += dies and crash()
        if rng.random() < 0.03:
            disks.append(driven.copy_of_store())
        if rng.random() < 0.04:
            rebuilds += crash()
    driven.run()

    expected = model([sent for _, sent in evidence], [sent for _, sent in results])
    assert rebuilds, "no rebuild from a trimmed ledger was tried"
    assert driven.settled_cases() == expected
    assert driven.totals() == {
        "cases": len(expected),
        "acts": sum(acted for acted, _ in expected.values()),
        "errors": sum(case == (True, 0) for case in expected.values()),
        "outcomes": sum(correct >= 0 for _, correct in expected.values()),
    }
    cells, weights = sum(driven.slices.values()), sum(driven.weights.values())
    assert weights.sum() == sum(weight_of(each, acted) for each, (acted, _) in expected.items())
    wrong = [each for each, case in expected.items() if case == (True, 0)]
    assert weights[Kind.ACTED, Label.WRONG] == sum(weight_of(each, True) for each in wrong)
    by_rung = cells[:HEADS_AT].reshape(NO_RUNG + 1, COUNTED_KINDS, -1)
    assert (by_rung.sum(axis=0) == weights[:COUNTED_KINDS]).all()
    assert cells[HEADS_AT:DELAYS_AT].sum() == len(expected)
    assert min(cells.min() for cells in driven.slices.values()) == 0
    assert driven.progress.late_outcomes == 0
    assert driven.progress.unmatched_outcomes <= len(
        {sent[0] for _, sent in results} - set(expected)
    )
