"""The join's stores on disk: for each ledger partition, a RocksDB and the files of its runs."""

import logging
import resource
import shutil
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import rocksdict

from grounded_decision.errors import UserError
from grounded_decision.loop.join.runs import CaseRows, Run
from grounded_decision.loop.join.store import Changes
from worker.join.data_dir import lock_directory
from worker.join.run_files import FileRun, write_run
from worker.runtime.processes import RestartNeeded

# With the batch in hand, these bound the process's memory, whatever is pending.
CACHE_BYTES = 8 * 2**20
WRITE_BUFFER_BYTES = 24 * 2**20
ROWS_IN_MEMORY = 1_000_000
# A partition that moved away often comes back, as in a rolling restart.
KEEP_UNUSED_S = 3600
_WAITING_FLUSHES = "rocksdb.num-immutable-mem-table"
log = logging.getLogger(__name__)


class DamagedStoreError(RestartNeeded):
    """The store has been removed; a restart rebuilds it from the ledger."""


class RocksStore:
    def __init__(self, path: Path, options: rocksdict.Options, rows_in_memory: int) -> None:
        self.path, self.rows_in_memory = path, rows_in_memory
        # The ledger is the write-ahead log: each batch holds its offset, and a crash only means
        # reading again what had not been flushed.
        self._no_log = rocksdict.WriteOptions()
        self._no_log.disable_wal = True  # type: ignore[method-assign,assignment]
        self._unused_runs: set[Path] = set()
        with self._explained():
            path.mkdir(parents=True, exist_ok=True)
            self._db = rocksdict.Rdict(str(path), options)

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        with self._explained():
            return self._db.get(keys) if keys else []  # type: ignore[arg-type,return-value]

    def scan(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        if start >= stop:
            return
        bounds = rocksdict.ReadOptions()
        bounds.set_iterate_upper_bound(stop)
        with self._explained():
            cursor = self._db.iter(bounds)
            cursor.seek(start)
            while cursor.valid() and (key := cursor.key()) < stop:
                yield key, cursor.value()
                cursor.next()
            cursor.status()

    def write(self, changes: Changes) -> None:
        batch = rocksdict.WriteBatch(raw_mode=True)
        deque(map(batch.put, changes.keys, changes.values), maxlen=0)
        deque(map(batch.delete, changes.deleted), maxlen=0)
        for key, block in changes.blocks.items():
            if block is None:
                batch.delete(key)
            else:
                batch.put(key, block)
        with self._explained():
            self._db.write(batch, self._no_log)
            if changes.runs is not None:
                needed = map(self._run_file, changes.runs)
                self._unused_runs = set(self.path.glob("*.cases")).difference(needed)
                if self._unused_runs:
                    # On a busy disk it is slow, so a later write deletes the files.
                    self._db.flush(wait=False)
            if self._unused_runs and self._db.property_int_value(_WAITING_FLUSHES) == 0:
                self._delete_unused_runs()

    def save_run(self, number: int, parts: Iterator[CaseRows]) -> Run:
        with self._explained():
            write_run(self._run_file(number), parts)
        return self.open_run(number)

    def open_run(self, number: int) -> Run:
        with self._explained():
            return FileRun(self._run_file(number), self._discard)

    def _run_file(self, number: int) -> Path:
        return self.path / f"{number:06}.cases"

    def _delete_unused_runs(self) -> None:
        """Only after a flush. Until then, a crash would bring back a header that lists them."""
        while self._unused_runs:
            self._unused_runs.pop().unlink()

    def close(self) -> None:
        # What cannot be flushed is read from the ledger again.
        with suppress(Exception):
            self._db.flush()
            self._delete_unused_runs()
        with suppress(Exception):
            self._db.close()

    def _discard(self, why: str) -> NoReturn:
        self.close()
        shutil.rmtree(self.path, ignore_errors=True)
        raise DamagedStoreError(f"{self.path} was damaged: {why}") from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except DamagedStoreError:
            raise
        except Exception as error:  # rocksdict raises nothing more specific
            text = str(error)
            if any(sign in text for sign in ("Corruption", "No such file", "Invalid argument")):
                self._discard(text)
            if isinstance(error, OSError) or "IO error" in text:
                raise UserError(
                    f"The join cannot use {self.path}: {text}. Free the disk or choose another "
                    "--data-dir; the state is rebuilt from Kafka."
                ) from None
            raise


class Stores:
    """The stores of one deployment under a directory that this process has to itself."""

    def __init__(self, directory: Path, deployment: str, partitions: int) -> None:
        self._directory, self._deployment = directory, deployment
        self._lock = lock_directory(directory)
        # Each run file stays open, and the usual soft limit would stop at about 10^9 rows.
        with suppress(ValueError):
            most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._options = _options(max(WRITE_BUFFER_BYTES // partitions, 2**20))
        self._partitions = partitions
        self._open: dict[int, RocksStore] = {}
        self._unused_since: dict[Path, float] = {}

    def open(self, partition: int, *, empty: bool = False) -> RocksStore:
        path = self._directory / f"{self._deployment}-{partition}"
        if empty:
            self._close(partition)
            shutil.rmtree(path, ignore_errors=True)
        if partition not in self._open:
            # Unequal shares, or the stores would all stop to merge their files in the same batch.
            share = 0.8 + 0.4 * (partition + 0.5) / self._partitions
            rows = int(ROWS_IN_MEMORY / self._partitions * share)
            try:
                self._open[partition] = RocksStore(path, self._options, rows)
            except DamagedStoreError as error:
                log.warning("%s. Rebuilding it from Kafka.", error)
                self._open[partition] = RocksStore(path, self._options, rows)
        return self._open[partition]

    def keep_only(self, partitions: set[int]) -> None:
        """Closes the other stores, and deletes those that have long been unused."""
        for partition in self._open.keys() - partitions:
            self._close(partition)
        now, in_use = time.monotonic(), {store.path for store in self._open.values()}
        unused = set(self._directory.glob("*-*")) - in_use
        self._unused_since = {path: self._unused_since.get(path, now) for path in unused}
        for path, since in self._unused_since.items():
            if now - since > KEEP_UNUSED_S:
                shutil.rmtree(path, ignore_errors=True)

    def _close(self, partition: int) -> None:
        if store := self._open.pop(partition, None):
            store.close()


def _options(write_buffer_bytes: int) -> rocksdict.Options:
    table = rocksdict.BlockBasedOptions()
    table.set_block_size(65536)
    table.set_block_cache(rocksdict.Cache(CACHE_BYTES))
    # Indexes grow with the state, so they live in the cache too, in small pieces.
    table.set_cache_index_and_filter_blocks(True)
    table.set_index_type(rocksdict.BlockBasedIndexType.two_level_index_search())
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(table)
    options.set_write_buffer_size(write_buffer_bytes)
    # So that a slow flush seldom stops the join.
    options.set_max_write_buffer_number(4)
    options.set_max_bytes_for_level_base(4 * write_buffer_bytes)
    options.set_allow_concurrent_memtable_write(False)
    options.set_compression_type(rocksdict.DBCompressionType.none())
    # Blocks of evidence are written once and read once, so compaction need not copy them.
    options.set_enable_blob_files(True)
    options.set_min_blob_size(1024)
    options.add_compact_on_deletion_collector_factory(10_000, 5_000, 0.4)
    options.set_max_open_files(256)
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(2**20)
    options.set_max_manifest_file_size(2**20)
    options.set_stats_dump_period_sec(0)
    return options
