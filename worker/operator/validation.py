"""What the worker would make of some records, found out with its own decoders."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import numpy as np

from grounded_decision.events import decode_evidence, decode_outcomes
from grounded_decision.policy.policy import Policy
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


def evidence_faults(values: Values, policy: Policy | None) -> dict[int, str]:
    return decode_evidence(values, policy).faults


def outcome_faults(values: Values) -> dict[int, str]:
    return decode_outcomes(values, np.zeros(len(values), np.int64)).faults
