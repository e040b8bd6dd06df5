"""Writes an operator's record to the control log, and sees it through to the deciders."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from grounded_decision.cases.spelling import spell_name
from grounded_decision.errors import UserError
from grounded_decision.loop.control import fold
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.control.versions import Version, Versions, full_fingerprint
from grounded_decision.loop.records.control import AnyRecord, Hold
from grounded_decision.policy.policy import Policy
from grounded_decision.wording import listed
from worker.kafka.client.connection import Connection
from worker.operator.overview import gather_overview, running_workers
from worker.operator.views import printable
from worker.runtime.clock import now_ms
from worker.topics.control import (
    open_control_log,
    this_operator,
    versions_in_force,
    versions_in_words,
)
from worker.topics.names import Names

_CONFIRM_WITHIN_S = 4


async def read_version(
    connection: Connection, names: Names, typed: str
) -> tuple[Policy, list[Version]]:
    """One version's params, and its lines of `params list`."""
    wanted, state = full_fingerprint(typed), ControlState()
    state.history = Versions(wanted)
    async with open_control_log(connection, names.control, state):
        entries = [version for version in state.versions if version.fingerprint == wanted]
    if state.history.found:
        return state.history.found, entries
    for segment in state.segments.values():
        candidate = segment.episode and segment.episode.candidate
        if candidate and candidate[1].fingerprint == wanted:
            return Policy.of(candidate[1]), entries
    cause = "see `params list`, and check --app"
    if newer := state.newer_format:
        cause = f"the log cannot be read past offset {newer.offset}, because {newer.why}"
    raise UserError(printable(f"{wanted} is not among the params of {names.app}: {cause}."))


async def submit(connection: Connection, names: Names, make: Callable[..., AnyRecord]) -> None:
    """`make` is given the record's `at_ms` and `by`."""
    async with open_control_log(connection, names.control) as control:
        record, state = make(at_ms=now_ms(), by=this_operator()), control.state
        record = as_the_params_spell_it(record, state)
        if refusal := fold.refusal_of(state, record):
            # Whoever asks for a hold twice has what they wanted.
            if not (isinstance(record, Hold) and record.segment in state.operator_holds):
                raise UserError(printable(f"Nothing was changed: {refusal}."))
            print(printable(f"Nothing to do: {refusal}."))
            return
        offset = await control.append(record)
        for refused in state.refused:
            if refused.offset == offset:
                raise UserError(printable(f"Another change came first: {refused.why}."))
    print(f"Recorded at offset {offset} of {names.control}.")
    print(printable(_state_in_words(state)))
    print(printable(await _confirmation(connection, names, offset)))


def params_in_force(state: ControlState, model: str | None) -> Policy:
    in_force = state.in_force
    if not in_force:
        raise UserError("There are no params to save yet.")
    if model is None and len(in_force) > 1:
        raise UserError(f"The models {listed(in_force)} are in force. Name one with --model.")
    return in_force[next(iter(in_force)) if model is None else state.model_in_force(model)]


def as_the_params_spell_it(record: AnyRecord, state: ControlState) -> AnyRecord:
    """Before it is logged, so that an old log is always read as it was."""
    typed = getattr(record, "segment", None)
    return replace(record, segment=spell_name(typed, state.segments)) if typed else record


async def check_retirement(connection: Connection, names: Names, source: str) -> None:
    """A misspelt name would seem to work, and leave settling stalled."""
    overview = await gather_overview(connection, names)
    status, settings = overview.monitor, overview.control.settings
    known = [each.name for each in status.sources] if status else []
    if source not in known:
        found = f"The sources are {listed(known, 40)}." if known else "`status` knows of none."
        raise UserError(f"No heartbeats have come from {listed([source])}. {found}")
    if known == [source] and settings and settings.silence_means_correct:
        raise UserError(
            f"{listed(known)} is the only source of heartbeats, and --silence-means-correct "
            "settles nothing without one. Start its successor first."
        )


def _state_in_words(state: ControlState) -> str:
    phases: dict[str, list[str]] = {}
    for name, segment in state.segments.items():
        phases.setdefault(state.phase(segment).replace("_", " "), []).append(name)
    words = [
        phase if len(phases) == 1 else f"{phase} ({', '.join(segments)})"
        for phase, segments in phases.items()
    ]
    params = versions_in_words(versions_in_force(state)) or "none"
    return f"Params: {params}. State: {'; '.join(words)}."


async def _confirmation(connection: Connection, names: Names, offset: int) -> str:
    loop = asyncio.get_running_loop()
    deadline = loop.time() + _CONFIRM_WITHIN_S
    while True:
        workers = await running_workers(connection, names)
        applied = {
            worker.worker: role.control_offset >= offset
            for worker in workers
            for role in worker.roles
            if role.role == "decide"
        }
        if not applied:
            return "No decider is running. Each reads the log before its first decision."
        if all(applied.values()):
            return f"Every decider has it: {', '.join(applied)}."
        if loop.time() > deadline:
            behind = ", ".join(name for name, has_it in applied.items() if not has_it)
            return f"Not confirmed by {behind}. A decider that loses the log pauses within 10 s."
        await asyncio.sleep(0.2)
