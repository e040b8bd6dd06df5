"""Every case that the join remembers, found by its id. A whole batch is looked up at once.

Changed cases are added as a new sorted run, and small runs are merged into larger ones. The newest
stay in memory, with a journal in the store. The rest are files, which the store's header lists.
So one write to the store changes all or nothing, and nothing is ever deleted case by case.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from grounded_decision.loop.join.runs import (
    WHOLE_ROW,
    CaseRows,
    Names,
    Run,
    keys_of,
    merged,
    names_of,
)
from grounded_decision.loop.join.store import (
    EXPIRING_PREFIX,
    HEADER_KEY,
    JOURNAL_PREFIX,
    Changes,
    Store,
    after,
)
from grounded_decision.loop.records.join_state import (
    CASE,
    CaseFiles,
    RunFile,
    cases_of_format_1,
    unknown_cases,
)

# So few rows are merged sooner than one more run is searched.
SMALL_RUN = 512
# A merge stops the join for a time.
LARGEST_RUN = 2_000_000
_MIGRATED_AT_ONCE = 100_000


class CaseIndex:
    def __init__(self, store: Store, state: CaseFiles) -> None:
        """`state` is kept current, for the header that goes with each write."""
        self._store, self._state = store, state
        self._files = [store.open_run(run.number) for run in state.runs]
        self._fresh: list[Run] = []
        # Each block's key, its last cohort and its rows.
        self._journal: deque[tuple[bytes, int, int]] = deque()
        self._journalled_rows = 0
        for key, block in store.scan(JOURNAL_PREFIX, after(JOURNAL_PREFIX)):
            self._remember(key, np.frombuffer(block, CASE))

    def find(self, names: Names) -> CaseRows:
        """`names` are distinct, and are found fastest in order. Those not known get a blank."""
        cases, keys = unknown_cases(names), keys_of(names)
        whole, wanted, forgotten = cases.view(WHOLE_ROW), np.arange(len(names)), self.forgotten
        for run in reversed((*self._files, *self._fresh)):
            if not len(wanted):
                break
            found = list(run.find(names, keys))
            if not found:
                continue
            missing = np.ones(len(wanted), bool)
            for places, rows in found:
                missing[places], known = False, rows["cohort"] > forgotten
                whole[wanted[places[known]]] = rows.view(WHOLE_ROW).compress(known)
            wanted, keys, names = wanted[missing], keys[missing], names.compress(missing, axis=0)
        return cases

    @property
    def forgotten(self) -> int:
        return self._state.forgotten_through

    def add(self, cases: CaseRows, changes: Changes) -> None:
        """Distinct cases in the order of their keys. The array must not change afterwards."""
        if not len(cases):
            return
        key = JOURNAL_PREFIX + self._next_serial().to_bytes(8)
        changes.blocks[key] = cases.tobytes()
        self._remember(key, cases)
        # A block of the journal takes memory too, however few its rows.
        rows = max(self._journalled_rows + 2 * len(self._journal), sum(map(len, self._fresh)))
        if rows >= self._store.rows_in_memory:
            self._file_fresh_runs(changes)

    def forget(self, through_cohort: int, changes: Changes) -> None:
        """Other rows of these cohorts go when their runs are next merged."""
        state = self._state
        state.forgotten_through = max(state.forgotten_through, through_cohort)
        while self._journal and self._journal[0][1] <= through_cohort:
            key, _, rows = self._journal.popleft()
            changes.blocks[key], self._journalled_rows = None, self._journalled_rows - rows
        kept = [at for at, run in enumerate(state.runs) if run.last_cohort > through_cohort]
        if len(kept) < len(state.runs):
            self._files = [self._files[at] for at in kept]
            state.runs = [state.runs[at] for at in kept]
            changes.runs = [run.number for run in state.runs]

    def migrations(self) -> Iterator[Changes]:
        """Format 1 had a key for each case. Write each step before asking for the next."""
        start = b""
        while stored := list(islice(self._store.scan(start, HEADER_KEY), _MIGRATED_AT_ONCE)):
            case_ids, rows = map(list, zip(*stored, strict=True))
            cases = cases_of_format_1(names_of(case_ids), b"".join(rows))
            changes, start = Changes(deleted=case_ids), case_ids[-1]
            self.add(cases.take(cases["name"][:, 0].argsort()), changes)
            yield changes
        if lists := [key for key, _ in self._store.scan(EXPIRING_PREFIX, after(EXPIRING_PREFIX))]:
            yield Changes(blocks=dict.fromkeys(lists))

    def _remember(self, key: bytes, cases: CaseRows) -> None:
        self._journal.append((key, int(cases["cohort"].max()), len(cases)))
        self._journalled_rows += len(cases)
        fresh, run = self._fresh, Run(cases)
        if (first := _first_to_merge(fresh, len(run))) < len(fresh):
            run = Run.of(merged([*fresh[first:], run], self.forgotten))
        fresh[first:] = [run] if len(run) else []

    def _file_fresh_runs(self, changes: Changes) -> None:
        state, last_cohort = self._state, 0
        first = _first_to_merge(self._files, sum(map(len, self._fresh)))

        def parts() -> Iterator[CaseRows]:
            nonlocal last_cohort
            for cases in merged([*self._files[first:], *self._fresh], self.forgotten):
                last_cohort = int(cases["cohort"].max(initial=last_cohort))
                yield cases

        if self._fresh:
            run = self._store.save_run(number := self._next_serial(), parts())
            self._files[first:] = [run] if len(run) else []
            state.runs[first:] = [RunFile(number, last_cohort)] if len(run) else []
            changes.runs = [run.number for run in state.runs]
        changes.blocks |= {key: None for key, _, _ in self._journal}
        self._fresh, self._journal, self._journalled_rows = [], deque(), 0

    def _next_serial(self) -> int:
        self._state.serial += 1
        return self._state.serial


def _first_to_merge(runs: Sequence[Run], added: int) -> int:
    """A run waits until twice its rows have come after it, so that each row is moved few times."""
    first, newer = len(runs), added
    for at in reversed(range(len(runs))):
        size = len(runs[at])
        if size + newer > LARGEST_RUN:
            break
        if 2 * size <= newer or size + newer <= SMALL_RUN:
            first = at
        newer += size
    return first
