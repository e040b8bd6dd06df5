"""What the worker would make of some records, found out with its own decoders."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import numpy as np

from grounded_decision.cases.table import Cases
from grounded_decision.events import decode_evidence, decode_outcomes
from grounded_decision.gate import invalid_evidence
from grounded_decision.policy.checks import RANGES
from worker.kafka.serde.registry import Registry, RegistryOptions, RegistryUnavailable

Values = list[bytes | None]


@asynccontextmanager
async def open_registry(options: RegistryOptions | None) -> AsyncIterator[Registry | None]:
    registry = Registry(options) if options else None
    try:
        yield registry
    finally:
        if registry is not None:
            await registry.close()


async def as_json(values: Values, registry: Registry | None) -> tuple[Values, dict[int, str]]:
    if registry is None:
        return values, {}
    # One call waits only as long as a worker can afford to.
    for _ in range(2):
        with suppress(RegistryUnavailable):
            return await registry.to_json(values)
    return await registry.to_json(values)


def evidence_faults(values: Values, fields: tuple[str, ...]) -> dict[int, str]:
    read = decode_evidence(values, fields)
    rows = np.flatnonzero(invalid_evidence(read.cases)).tolist()
    return {int(read.positions[row]): _bad_number(read.cases, row) for row in rows} | read.faults


def outcome_faults(values: Values) -> dict[int, str]:
    return decode_outcomes(values, np.zeros(len(values), np.int64)).faults


def _bad_number(cases: Cases, row: int) -> str:
    for name, (lowest, highest) in RANGES.items():
        value = cases.column(name)[row]
        if value < lowest or value > highest:
            return f"`evidence.{name}` is outside its range"
    return "`evidence.label_score` is missing or null"
