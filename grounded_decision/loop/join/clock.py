"""When cohorts settle: a function of the ledger's watermarks and signs of life alone."""

from msgspec.structs import replace

from grounded_decision.loop.records.counts import MAX_SOURCES, OTHER_SOURCES
from grounded_decision.loop.records.join_state import SettlingClock
from grounded_decision.loop.records.ledger import Life, Watermark

_INPUTS = ("evidence", "outcomes")
_MAX_WAITING_SIGNS = 64


def advance(clock: SettlingClock, entry: Watermark | Life) -> None:
    if isinstance(entry, Life):
        _note_life(clock, entry)
    else:
        _note_watermark(clock, entry)
    for life in clock.waiting:
        if life.seen_at_ms > clock.watermark:
            continue
        if not life.heartbeat:
            clock.alive_at = max(clock.alive_at, life.time_ms)
        elif life.source in clock.sources:
            clock.sources[life.source] = max(clock.sources[life.source], life.time_ms)
    clock.waiting = [life for life in clock.waiting if life.seen_at_ms > clock.watermark]
    clock.alive_at = min(clock.sources.values(), default=clock.alive_at)
    if clock.heartbeats or not clock.needs_heartbeats:
        horizon = min(clock.watermark, clock.alive_at) - clock.outcome_window_ms
        clock.settled_through = max(clock.settled_through, horizon - horizon % clock.cohort_ms)


def _note_life(clock: SettlingClock, life: Life) -> None:
    if life.heartbeat and life.time_ms <= clock.retired.get(life.source, -1):
        return
    if life.heartbeat and not clock.heartbeats:
        clock.heartbeats, clock.alive_at, clock.waiting = True, 0, []
    if life.heartbeat != clock.heartbeats:
        return
    if life.heartbeat:
        if life.source not in clock.sources and len(clock.sources) >= MAX_SOURCES:
            life = replace(life, source=OTHER_SOURCES)
        clock.sources.setdefault(life.source, max(min(life.time_ms, clock.alive_at), 0))
    # A sign that was seen later than this one was seen by a clock that ran ahead.
    own = [s for s in clock.waiting if s.source == life.source and s.seen_at_ms <= life.seen_at_ms]
    others = [sign for sign in clock.waiting if sign.source != life.source]
    clock.waiting = [*others, *own[: _MAX_WAITING_SIGNS - 1], life]


def _note_watermark(clock: SettlingClock, mark: Watermark) -> None:
    known = clock.watermarks.get(mark.source, [])
    times = (known + [0] * mark.partition_count)[: mark.partition_count]
    if any(times[partition] > mark.time_ms for partition in mark.partitions):
        # The last watermark came from a clock that ran ahead, and so may what it let through.
        clock.alive_at = min(clock.alive_at, mark.time_ms)
        clock.sources = {name: min(at, mark.time_ms) for name, at in clock.sources.items()}
    for partition in mark.partitions:
        times[partition] = mark.time_ms
    clock.watermarks[mark.source] = times
    clock.watermark = min(min(clock.watermarks.get(source, [0])) for source in _INPUTS)
    clock.outcome_window_ms, clock.cohort_ms = mark.outcome_window_ms, mark.cohort_ms
    clock.needs_heartbeats = mark.needs_heartbeats
    for name, at_ms in mark.retired.items():
        clock.retired[name] = max(at_ms, clock.retired.get(name, 0))
        is_back = any(life.source == name and life.time_ms > at_ms for life in clock.waiting)
        if clock.sources.get(name, at_ms + 1) <= at_ms and not is_back:
            del clock.sources[name]
            if not clock.sources:
                # With no source left, any outcome is a sign of life again.
                clock.heartbeats, clock.waiting = False, []
