"""The entry point of a re-learning job: one attempt, from reading its cases to its result."""

import asyncio
import logging
from functools import partial

from grounded_decision.loop.control import fold
from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.records.control import AttemptFinished, Promotion
from grounded_decision.loop.relearn.attempt import Attempt, Result
from grounded_decision.loop.relearn.steps import (
    finished_record,
    run_attempt,
    select_sample,
    started_record,
)
from worker.config import WorkerConfig
from worker.logs import configure_logging
from worker.runtime.clock import now_ms
from worker.runtime.processes import Exit, exit_status, leave, pipe_to_parent, receive_orders
from worker.topics.control import open_control_log
from worker.topics.settled import digest_settled

# Records are found by the clock of the worker that wrote them.
_CLOCK_SKEW_MS = 60_000
log = logging.getLogger(__name__)


def _logged_fingerprint(attempt: Attempt, state: ControlState) -> str | None:
    segment = state.segments.get(attempt.segment)
    running = segment.episode.running if segment and segment.episode else None
    if running and (running.episode, running.number) == (attempt.episode, attempt.number):
        return running.data_fingerprint
    return None


async def _attempt(config: WorkerConfig, attempt: Attempt) -> None:
    connection, names = config.connection, config.names
    since_ms = None if config.embedded_broker else attempt.since_cohort - _CLOCK_SKEW_MS
    sample = await digest_settled(
        connection, names.settled, partial(select_sample, attempt), since_ms
    )
    async with open_control_log(connection, names.control) as control:
        if attempt.logged_fingerprint is None:
            await control.append(started_record(attempt, sample, control.state, now_ms()))
        logged = _logged_fingerprint(attempt, control.state)
        if logged is None or logged != (attempt.logged_fingerprint or sample.fingerprint):
            log.info("Attempt %d was overtaken.", attempt.number)
            return
        log.info("Attempt %d learns from %s.", attempt.number, sample.fingerprint)
        result = await asyncio.to_thread(run_attempt, attempt, sample)
        await control.catch_up()
        record = finished_record(attempt, result, control.state, now_ms())
        refusal = fold.refusal_of(control.state, record)
        offset = await control.append(record)
        if any(refused.offset == offset for refused in control.state.refused):
            # Left running, it would be run again for ever, with the same result.
            failed = Result(detail=f"its result was refused: {refusal}.")
            await control.append(finished_record(attempt, failed, control.state, now_ms()))
    if refusal or isinstance(record, AttemptFinished):
        detail = refusal or getattr(record, "detail", "")
        log.info("Attempt %d changes nothing: %s", attempt.number, detail)
    else:
        what = "are promoted" if isinstance(record, Promotion) else "await approval"
        log.info("Attempt %d certified new params, which %s.", attempt.number, what)


def main() -> None:
    # Nobody reads it, so what is printed must not fill it.
    pipe_to_parent().close()
    config, attempt = receive_orders()
    configure_logging("re-learn", config.log_level, config.log_format)
    try:
        asyncio.run(_attempt(config, attempt))
    except Exception as error:
        leave(exit_status(error))
    leave(Exit.DONE)


if __name__ == "__main__":
    main()
