"""The join of one ledger partition.

Its state is a function of the committed ledger, so the store may be ahead of the published
checkpoint, behind it or gone. Archiving alone waits for the report to be published.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from grounded_decision.loop.join.archive import CASES_PER_STEP, Archive, Archived
from grounded_decision.loop.join.clock import advance
from grounded_decision.loop.join.index import CaseIndex
from grounded_decision.loop.join.pairing import Pairing
from grounded_decision.loop.join.slices import SliceTally
from grounded_decision.loop.join.store import HEADER_KEY, Changes, Store
from grounded_decision.loop.join.tally import Tally
from grounded_decision.loop.records.counts import (
    Counts,
    Progress,
    SliceCounts,
)
from grounded_decision.loop.records.join_state import (
    HEADER,
    Checkpoint,
    Header,
    SettlingClock,
    Waiting,
)
from grounded_decision.loop.records.ledger import Decisions, Entry, Outcomes
from grounded_decision.loop.records.settled import Settled


def stored_offset(store: Store) -> int | None:
    """The next ledger offset that a store needs, or None if it is empty."""
    (stored,) = store.get([HEADER_KEY])
    return None if stored is None else HEADER.decode(stored).offset


@dataclass(frozen=True, slots=True)
class Report:
    """What to publish, all or nothing. Then, before anything else, call `Join.published`."""

    counts: Counts
    slices: list[SliceCounts]
    progress: Progress
    checkpoint: Checkpoint
    archived: Archived

    @property
    def settled(self) -> Settled | None:
        return self.archived.settled


class Join:
    def __init__(self, store: Store, checkpoint: Checkpoint | None = None) -> None:
        """`store` is empty, or has reached at least the checkpoint's `replay_from`."""
        self._store = store
        self.checkpoint = checkpoint = checkpoint or Checkpoint()
        (stored,) = store.get([HEADER_KEY])
        if stored is None:
            self._header = Header(checkpoint.replay_from, SettlingClock())
            self._header.clock.heartbeats = checkpoint.heartbeats
            if checkpoint.replay_from:
                sources = checkpoint.sources or [""] * checkpoint.heartbeats
                self._header.clock.sources = dict.fromkeys(sources, 0)
                self._header.rebuilt_until = checkpoint.offset
        else:
            self._header = HEADER.decode(stored)
        self._clock = self._header.clock
        self._tally = Tally(store, self._header.tally_capacity)
        self._slices = SliceTally(store)
        self._index = CaseIndex(store, self._header.cases)
        self._archive = Archive(store, self._index, self._header.block_serial)
        for changes in self._index.migrations():
            self._write(changes)
        # Outcomes by what they turned out to be, since this object was made.
        self.results: Counter[str] = Counter()
        # Whether another report would archive more, even with no new input.
        self.has_backlog = False
        if not self.restoring:
            self._adopt_checkpoint()

    @property
    def offset(self) -> int:
        return self._header.offset

    @property
    def restoring(self) -> bool:
        return self.offset < self.checkpoint.offset

    def apply(self, entries: Iterable[tuple[int, Entry]], next_offset: int) -> None:
        """Takes the ledger's entries, with their offsets, from `offset` up to `next_offset`."""
        decisions: list[Decisions] = []
        outcomes: list[Outcomes] = []
        for offset, entry in entries:
            if self.restoring and offset >= self.checkpoint.offset:
                self._pair(decisions, outcomes, self.checkpoint.offset)
            if isinstance(entry, Decisions):
                decisions.append(entry)
            elif isinstance(entry, Outcomes):
                outcomes.append(entry)
            else:
                if decisions or outcomes:
                    self._pair(decisions, outcomes, offset)
                advance(self._clock, entry)
                if self.restoring:
                    # A source that was retired since may have held settling back at this point.
                    reached = self.checkpoint.settled_through
                    self._clock.settled_through = min(self._clock.settled_through, reached)
        self._pair(decisions, outcomes, next_offset)

    def report(self, to_settle: int = CASES_PER_STEP) -> Report:
        """It stops settling once it has `to_settle` cases."""
        assert not self.restoring
        clock, before = self._clock, self.checkpoint
        archived = self._archive.step(before.archived_through, clock.settled_through, to_settle)
        needs_from = min(
            tally.needs_from(archived.through, self.offset) for tally in (self._tally, self._slices)
        )
        checkpoint = Checkpoint(
            self.offset,
            max(before.replay_from, needs_from),
            archived.through,
            clock.settled_through,
            clock.heartbeats,
            self._header.late_outcomes,
            before.unmatched_outcomes + archived.unmatched,
            before.unmatched_errors + archived.unmatched_errors,
            dict(clock.sources),
        )
        progress = Progress(
            archived.through,
            clock.watermark,
            clock.alive_at,
            clock.heartbeats,
            checkpoint.late_outcomes,
            checkpoint.unmatched_outcomes,
            checkpoint.unmatched_errors,
            dict(clock.sources),
        )
        # Format 1 ranked a case's decisions otherwise, so a rebuild may have moved any count.
        since = 0 if before.sources is None else before.offset
        counts = self._tally.changed_since(since, before.archived_through)
        slices = self._slices.changed_since(before.offset, before.archived_through)
        return Report(counts, slices, progress, checkpoint, archived)

    def published(self, report: Report) -> None:
        self.checkpoint = report.checkpoint
        through, changes = report.archived.through, report.archived.changes
        self.results["unmatched"] += report.archived.unmatched
        self.has_backlog = bool(changes.blocks)
        self._tally.retire(through, changes)
        self._slices.retire(through, changes)
        # The window is not known until a watermark has come.
        if window_ms := self._clock.outcome_window_ms:
            self._index.forget(through - window_ms, changes)
        if changes.blocks or changes.deleted or changes.runs is not None:
            self._write(changes)

    def _pair(self, decisions: list[Decisions], outcomes: list[Outcomes], next_offset: int) -> None:
        """Applies and empties the two lists."""
        header, changes, restoring = self._header, Changes(), self.restoring
        if decisions or outcomes:
            pairing = Pairing(
                self._store,
                self._index,
                self._clock,
                (self._tally, self._slices),
                Decisions.concatenate(decisions),
                Outcomes.concatenate(outcomes),
            )
            counted, waiting, cohort = pairing.apply(header.offset)
            pairing.save(changes)
            self._archive.add_decisions(counted, changes)
            is_news = header.offset >= header.rebuilt_until
            self._archive.add_waiting(Waiting(waiting, is_news), cohort, changes)
            header.late_outcomes += pairing.results["late"]
            if not restoring:
                self.results.update(pairing.results)
            decisions.clear()
            outcomes.clear()
        header.offset = next_offset
        if restoring and not self.restoring:
            self._adopt_checkpoint()
        self._write(changes)

    def _adopt_checkpoint(self) -> None:
        """What a ledger with its start cut off cannot tell."""
        clock, checkpoint = self._clock, self.checkpoint
        clock.settled_through = max(clock.settled_through, checkpoint.settled_through)
        self._header.late_outcomes = max(self._header.late_outcomes, checkpoint.late_outcomes)
        if checkpoint.sources is not None and self.offset == checkpoint.offset:
            clock.sources, clock.heartbeats = dict(checkpoint.sources), checkpoint.heartbeats

    def _write(self, changes: Changes) -> None:
        self._tally.save(changes, self.offset)
        self._slices.save(changes, self.offset)
        self._header.tally_capacity = self._tally.capacity
        self._header.block_serial = self._archive.serial
        changes.put([HEADER_KEY], [HEADER.encode(self._header)])
        self._store.write(changes)
