"""Commits a role's work in order, in the background. What comes meanwhile goes in the next one."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from worker.kafka.client.batch import SizeLimit
from worker.kafka.client.outbox import Batches, Outbox
from worker.runtime.ownership import TRANSACTION_TIMEOUT_S, Ownership
from worker.runtime.processes import deadline
from worker.runtime.role import Commit


@dataclass(slots=True)
class _Transaction:
    # When work on its first batch began, and when that was ready to commit.
    began: float
    ready_at: float
    commits: list[Commit] = field(default_factory=list)
    batches: Batches = field(default_factory=list)
    # The limits of those of its batches that were full.
    full_bytes: int = 0


class Committer:
    def __init__(
        self,
        ownership: Ownership,
        size_limits: Mapping[str, int],
        batch_bytes: int,
        batches_per_commit: int,
        on_committed: Callable[[Commit], None],
    ) -> None:
        self.ownership, self._size_limits, self._on_committed = ownership, size_limits, on_committed
        # Of the input that one transaction answers.
        self._limit = SizeLimit(batches_per_commit * batch_bytes)
        self._batch_bytes = batch_bytes
        self._next: _Transaction | None = None
        self._committing: asyncio.Task[None] | None = None
        self._has_room = asyncio.Event()

    @property
    def batch_bytes(self) -> int:
        """The limit for the next batch."""
        return min(self._limit.bytes, self._batch_bytes)

    def add(self, commit: Commit, began: float, full_bytes: int) -> None:
        """`full_bytes` is the limit of its batch if more input was waiting, and else 0."""
        # Packed at once, while the records are in the processor's cache.
        batches, commit.outbox = commit.outbox.packed(self._size_limits), Outbox()
        if self._committing and self._committing.done():
            # Nothing may follow a commit that failed.
            self._committing = self._committing.result()
        transaction = self._next = self._next or _Transaction(began, time.monotonic())
        transaction.commits.append(commit)
        transaction.batches += batches
        transaction.full_bytes += full_bytes
        self._committing = self._committing or asyncio.create_task(self._commit_all())

    async def wait_for_room(self) -> None:
        """For another batch, beside those that are not committed yet."""
        if self._next and self._next.full_bytes >= self._limit.bytes:
            self._has_room.clear()
            await self._has_room.wait()

    async def finish(self) -> None:
        """Returns once all is committed, or raises why it is not."""
        if self._committing:
            await self._committing

    async def _commit_all(self) -> None:
        try:
            while transaction := self._next:
                self._next = None
                self._has_room.set()
                await self._commit(transaction)
        finally:
            self._next = None
            self._has_room.set()

    async def _commit(self, transaction: _Transaction) -> None:
        positions = {tp: at for each in transaction.commits for tp, at in each.positions.items()}
        # Later than that, a hold may have been ordered since these decisions were made.
        waited_s = time.monotonic() - transaction.ready_at
        async with deadline(TRANSACTION_TIMEOUT_S, "a commit", waited_s):
            await self.ownership.commit(transaction.batches, positions)
        was_limited = transaction.full_bytes >= self._limit.bytes
        self._limit.adapt(time.monotonic() - transaction.began, was_limited)
        for commit in transaction.commits:
            self._on_committed(commit)
