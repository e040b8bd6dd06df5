"""Settled cases as a history that says where each outcome came from, and which params decided."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from grounded_decision.cases.schema import MODEL
from grounded_decision.cases.table import UNKNOWN, Bools, Cases, Categories, History, Ints
from grounded_decision.history.write import write_in_parts
from grounded_decision.loop.control.versions import Version
from grounded_decision.loop.join.runs import names_of
from grounded_decision.loop.records.counts import COUNTED_KINDS, Kind
from grounded_decision.loop.records.settled import Settled
from grounded_decision.spool import Spool

OUTCOME_SOURCE, PARAMS = "outcome_source", "params"
_SOURCES = ("reported", "silence", "missing")
_BLOCK_CASES = 25_000
# Repeats are sought in one share of the ids at a time, since sorting copies them.
_SHARES = 32


class CountedCases:
    """Every case that counts, once. They wait on disk, and memory has a few numbers for each."""

    def __init__(self, spool: Spool, batches: Iterable[Settled]) -> None:
        self._spool = spool
        self._batches: list[int] = []
        self._text_names: dict[str, None] = {}
        digests, times = bytearray(), bytearray()
        for batch in batches:
            # Only within an audit sample are held cases labelled, and actions in their true mix.
            counts = (batch.rows["kind"] < COUNTED_KINDS) & ~batch.rows["unaudited"]
            cases = batch.take(np.flatnonzero(counts))
            self._batches.append(spool.put(cases))
            self._text_names |= dict.fromkeys(cases.texts)
            digests += names_of(cases.case_ids).tobytes()
            times += cases.rows["decided_at"].tobytes()
        decided_at = np.frombuffer(times, np.int64)
        is_first = _earliest(digests, decided_at)
        del digests
        order = np.argsort(decided_at, kind="stable")
        del decided_at, times
        order = order[is_first[order]]
        # Each case's row in the export, or -1.
        self._rows, self._count = np.full(len(is_first), -1), len(order)
        self._rows[order] = np.arange(self._count)

    def __len__(self) -> int:
        return self._count

    def blocks(self) -> Iterator[Settled]:
        """In the order of their decisions, and all with the same columns."""
        for places in self._dealt_into_blocks():
            rows, parts = zip(*map(self._spool.get, places), strict=True)
            block = Settled.concatenate(parts).take(np.argsort(np.concatenate(rows)))
            texts = {name: block.texts.get(name) or [""] * len(block) for name in self._text_names}
            yield structs.replace(block, texts=texts)

    def _dealt_into_blocks(self) -> list[list[int]]:
        places: list[list[int]] = [[] for _ in range(0, len(self), _BLOCK_CASES)]
        unread = self._rows
        for batch in map(self._spool.get, self._batches):
            rows, unread = np.split(unread, [len(batch)])
            blocks = rows // _BLOCK_CASES
            for block in np.unique(blocks[rows >= 0]):
                own = np.flatnonzero(blocks == block)
                places[block].append(self._spool.put((rows[own], batch.take(own))))
        return places


def _earliest(digests: bytearray, decided_at: Ints) -> Bools:
    """Whether each case is the first that was decided with its id."""
    ids, is_first = np.frombuffer(digests, "S16"), np.zeros(len(decided_at), bool)
    shares = np.frombuffer(digests, np.uint8)[:: ids.itemsize] % _SHARES
    for share in range(_SHARES):
        rows = np.flatnonzero(shares == share)
        rows = rows[np.argsort(decided_at[rows], kind="stable")]
        is_first[rows[np.unique(ids[rows], return_index=True)[1]]] = True
    return is_first


def write_export(
    cases: CountedCases, versions: Sequence[Version], path: Path, *, missing_at_random: bool
) -> int:
    """Returns how many had no outcome. If that is at random, they are left out."""
    missing: list[int] = []

    def parts() -> Iterator[History]:
        for block in cases.blocks():
            history = exported(block, versions)
            known = history.action_was_correct != UNKNOWN
            missing.append(int(np.count_nonzero(~known)))
            yield history.take(known) if missing_at_random else history

    write_in_parts(parts(), path)
    return sum(missing)


def exported(cases: Settled, versions: Sequence[Version]) -> History:
    """An outcome that never came stays blank, unless silence was declared to mean correct."""
    history, rows = cases.history(), cases.rows
    unreported = history.action_was_correct == UNKNOWN
    silent = unreported & (rows["kind"] == Kind.ACTED_SILENCE_IS_CORRECT)
    sources = Categories(_SOURCES, (2 * unreported - silent).astype(np.int32))
    decided_by = _deciding_versions(history.cases, rows["activation"], versions)
    fingerprints = Categories.of(["", *(version.fingerprint for version in versions)])
    # A case has the weight that the params of its time asked for, whichever model's they were.
    latest = np.searchsorted([v.offset for v in versions], rows["activation"], side="right")
    asked = [version.weight_by or "" for version in versions]
    weighed_by = Categories.of([*(asked[:1] or [""]), *asked]).take(latest)
    numbers = {
        name: np.where(weighed_by.isin([name]), rows["weight"], np.nan)
        for name in dict.fromkeys(filter(None, asked))
    }
    # A field of the user's own under one of these names is needed to learn, and so stays.
    fields = {
        OUTCOME_SOURCE: sources,
        PARAMS: fingerprints.take(decided_by),
        **history.cases.fields,
    }
    return replace(
        history,
        cases=replace(history.cases, fields=fields, numbers=numbers),
        action_was_correct=np.where(silent, 1, history.action_was_correct).astype(np.int8),
    )


def _deciding_versions(cases: Cases, activation: Ints, versions: Sequence[Version]) -> Ints:
    """For each case, one more than the place of the version that decided it, or 0."""
    places = published = np.zeros(len(cases), np.int64)
    is_retirement = np.array([False, *(each.origin == "retired" for each in versions)])
    by_hand = [not each.model and each.origin in ("published", "rolled_back") for each in versions]
    last_published = np.maximum.accumulate(np.arange(len(versions) + 1) * [False, *by_hand])
    # Params that name no model come first, and decide wherever no later ones do.
    for model in sorted({version.model or "" for version in versions}):
        own = [(at, each) for at, each in enumerate(versions, 1) if (each.model or "") == model]
        latest = np.searchsorted([each.offset for _, each in own], activation, "right")
        found = np.array([0, *(at for at, _ in own)])[latest]
        if not model:
            places, published = found, last_published[found]
        else:
            # A retirement holds the model's cases until params with no model are next published.
            applies = (found != 0) & ~(is_retirement[found] & (published > found))
            places = np.where(cases.categories(MODEL).isin([model]) & applies, found, places)
    deciding: Ints = places * ~is_retirement[places]
    return deciding
