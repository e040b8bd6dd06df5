"""Runs a role: claims its partitions, then reads, handles and commits one batch at a time."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from aiokafka import TopicPartition
from aiokafka.errors import CommitFailedError, OffsetOutOfRangeError

from grounded_decision.errors import UserError
from worker.kafka.client.batch import Batch
from worker.kafka.client.reader import Reader, UnreadableError
from worker.kafka.serde.registry import RegistryUnavailable
from worker.runtime.committer import Committer
from worker.runtime.faust_app import new_app
from worker.runtime.ownership import Ownership
from worker.runtime.positions import offsets_to_resume_at, records_lost
from worker.runtime.private_faust import with_consumer
from worker.runtime.processes import RestartNeeded
from worker.runtime.role import Commit, Role
from worker.topics.control import versions_in_force
from worker.topics.status import RoleReport

POLL_MS = 1000
STALLED_AFTER_S = 60
_CLIENTS_RECOVER_WITHIN_S = 10
log = logging.getLogger(__name__)


class BatchLoop:
    def __init__(self, role: Role, reader: Reader) -> None:
        self._role, self._reader = role, reader
        self._config, self._end_offsets = role.config, role.context.end_offsets
        self._group = role.names.group(role.name)
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        # Set when the next report should not wait for its turn.
        self.news = asyncio.Event()
        self._assigned: set[TopicPartition] | None = None
        self._committer: Committer | None = None
        # The next offset of each claimed partition. Replaced, never changed, so that a batch
        # read for any other state of affairs is known by identity.
        self._positions: dict[TopicPartition, int] = {}
        # Committed work only, by metric and label value.
        self._counters: Counter[tuple[str, str]] = Counter()
        self._working = asyncio.Lock()
        self._wants_batch = asyncio.Event()
        self._next_batch_at = 0.0
        self._paused_by: str | None = None
        self._moved_at = time.monotonic()
        self._has_worked = False
        self.app = new_app(
            role.config,
            role.name,
            next_batch=self._next_batch,
            handle=self._handle_or_fail,
            on_assigned=self._on_assigned,
            on_revoked=self._on_revoked,
        )

    async def stop(self) -> None:
        """Finishes the batch in hand, then leaves the group."""
        await self._on_revoked()
        await with_consumer(self.app, lambda member: member.stop())

    async def abandon(self) -> None:
        """After a failure: lets readers and the next owner go on without waiting for time-outs."""
        self._assigned = None
        leaving = with_consumer(self.app, lambda member: member.stop())
        aborting = [self._committer.ownership.abort()] if self._committer else []
        await asyncio.gather(leaving, *aborting)

    async def watch(self) -> NoReturn:
        """Ends the process when its group has failed, or when it has work and does none."""
        while True:
            await asyncio.sleep(2)
            if self.app.started and self.app.consumer.started:
                await with_consumer(self.app, lambda member: member.raise_any_error())
            await self._restart_if_left_behind()
            has_work = self._is_unassigned or any(self._lag().values())
            # Another service's outage is no reason to start again.
            if self._outage or not has_work:
                self._moved_at = time.monotonic()
            if time.monotonic() - self._moved_at > STALLED_AFTER_S:
                raise RestartNeeded(f"input is waiting and nothing moved for {STALLED_AFTER_S} s")

    async def _restart_if_left_behind(self) -> None:
        """A client never asks --broker again, so it cannot follow brokers to new addresses."""
        if self._end_offsets.control_is_current:
            return
        with suppress(UserError):
            await self._config.connection.reach()
            await asyncio.sleep(_CLIENTS_RECOVER_WITHIN_S)
            if not self._end_offsets.control_is_current:
                raise RestartNeeded("the cluster answers, but the control log cannot be read")

    def report(self) -> RoleReport:
        control = self._role.context.control.state
        waiting = "waiting for its partitions" if self._is_unassigned else None
        report = RoleReport(
            self._role.name,
            not_ready=self._outage or waiting,
            stalled=time.monotonic() - self._moved_at > STALLED_AFTER_S,
            has_worked=self._has_worked,
            control_offset=control.offset,
            params=control.policy.fingerprint if control.policy else None,
            models=versions_in_force(control),
            lag=dict(self._lag()),
            counters=[(*key, count) for key, count in self._counters.items()],
        )
        for topic, number in sorted(self._positions):
            report.partitions.setdefault(topic, []).append(number)
        return self._role.complete(report)

    @property
    def _is_unassigned(self) -> bool:
        return self._assigned is None or bool(self._assigned and not self._positions)

    @property
    def _outage(self) -> str | None:
        if not self._end_offsets.control_is_current:
            return "cannot confirm that it has read the whole control log"
        return self._paused_by

    def _lag(self) -> Counter[str]:
        lag: Counter[str] = Counter()
        ends = self._end_offsets.latest.ends
        for partition, position in self._positions.items():
            lag[partition.topic] += max(ends.get(partition, 0) - position, 0)
        return lag

    def _on_assigned(self, partitions: set[TopicPartition]) -> None:
        self._assigned = partitions
        # A standby has nothing else to show.
        self._has_worked |= not partitions
        self._wants_batch.set()

    async def _on_revoked(self) -> None:
        self._assigned = None
        async with self._working:
            if self._committer and not self.failure.done():
                with self._ending_on_failure():
                    await self._committer.finish()
            committer, self._committer, self._positions = self._committer, None, {}
            self._paused_by, self._end_offsets.partitions = None, set()
            self._role.release()
            self.news.set()
            if committer is not None:
                await committer.ownership.close()

    async def _next_batch(self) -> Batch | Exception:
        await self._wants_batch.wait()
        self._wants_batch.clear()
        if (pause_s := self._next_batch_at - time.monotonic()) > 0:
            await asyncio.sleep(pause_s)
        if not (starts := self._positions) or self._committer is None:
            return Batch(starts)
        wait_s = 0 if self._role.has_backlog else min(self._end_offsets.interval_s, 1)
        try:
            return await self._reader.read(starts, wait_s, self._committer.batch_bytes)
        except Exception as error:
            return error

    async def _handle_or_fail(self, batch: Batch | Exception) -> None:
        async with self._working:
            with self._ending_on_failure():
                await self._handle(batch)
        if self.failure.done():
            await asyncio.Event().wait()
        self._wants_batch.set()

    @contextmanager
    def _ending_on_failure(self) -> Iterator[None]:
        """Faust would drop the batch and carry on, so a failure ends the process instead."""
        try:
            yield
        except CommitFailedError:
            if self._assigned is not None:
                log.info("The group is rebalancing; the next owner reads these records again.")
            self._assigned = None
        except Exception as error:
            if not self.failure.done():
                self.failure.set_exception(error)

    async def _handle(self, batch: Batch | Exception) -> None:
        began = time.monotonic()
        try:
            if not self._assigned or not self._end_offsets.control_is_current:
                self._next_batch_at = began + 0.2
            elif self._committer is None:
                await self._claim(self._assigned)
            elif isinstance(batch, Exception):
                await self._committer.finish()
                await self._after_failed_read(batch)
            elif batch.starts is self._positions:
                await self._work_on(batch, self._committer, began)
        except RegistryUnavailable as outage:
            if self._paused_by is None:
                log.warning("%s Input is paused.", outage)
            self._paused_by, self._next_batch_at = str(outage), time.monotonic() + 1

    async def _work_on(self, batch: Batch, committer: Committer, began: float) -> None:
        role = self._role
        commit = await role.handle(batch)
        commit.answers_records = bool(batch.records)
        for record in commit.control_records:
            await role.context.control.append(record)
        more_waits = batch.ends != batch.starts and not batch.is_all
        committer.add(commit, began, batch.max_bytes if more_waits or role.has_backlog else 0)
        # Faust keeps the batch until the next is read, which could then not reuse its memory.
        batch.records.clear()
        if more_waits and role.batches_per_commit > 1:
            await committer.wait_for_room()
        else:
            await committer.finish()
            self._has_worked |= batch.is_all
        self._positions, self._paused_by = batch.ends, None
        if batch.is_all or batch.ends != batch.starts:
            self._moved_at = time.monotonic()
        self._next_batch_at = 0 if more_waits or role.has_backlog else began + role.pace_s

    def _on_committed(self, commit: Commit) -> None:
        self._role.committed(commit)
        self._counters.update(commit.counted)
        self._has_worked |= commit.answers_records

    async def _claim(self, partitions: set[TopicPartition]) -> None:
        ownership = Ownership(self._config, self._group, self._commit_in_group)
        try:
            await ownership.claim(partitions, self._role.context.admin)
        except BaseException:
            await ownership.close()
            raise
        self._committer = Committer(
            ownership,
            self._config.size_limits,
            self._role.most_batch_bytes,
            self._role.batches_per_commit,
            self._on_committed,
        )
        await self._end_offsets.refresh_metadata()
        self._end_offsets.partitions = partitions
        self._positions = await self._role.take_over(ownership.committed)
        self.news.set()
        log.info("Working on %s.", self.report().partitions)

    async def _commit_in_group(self, offsets: dict[TopicPartition, Any]) -> None:
        await with_consumer(self.app, lambda member: member.commit(offsets))

    async def _after_failed_read(self, error: Exception) -> None:
        if isinstance(error, UnreadableError):
            topic, number = error.partition
            if topic in self._role.names.internal_topics:
                raise UserError(f"{error}. Restore the topic, or start afresh under a new --app.")
            raise UserError(
                f"{error}. Stop the workers and move past it with: kafka-consumer-groups --group "
                f"{self._group} --topic {topic}:{number} --reset-offsets --execute --to-offset "
                f"{error.next_offset}"
            )
        if not isinstance(error, OffsetOutOfRangeError):
            raise error
        asker, skip = self._role.context.control.asker, self._config.skip_lost_records
        resumed = await offsets_to_resume_at(asker, error.args[0], skip)
        for partition, offset in resumed.items():
            if offset > self._positions[partition]:
                gap = records_lost(partition, self._positions[partition], offset)
                log.warning("%s Going on from offset %d.", gap, offset)
        self._positions = self._positions | resumed
