"""The time of day, for stamping records. Intervals and deadlines go by `time.monotonic`."""

import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class SteadyClock:
    """The time of day, except that a leap forward is believed only once it has lasted.

    What has settled stays settled, so a clock that is ahead for a moment must settle nothing.
    """

    _LEAP_MS, _LASTED_MS = 2000, 60_000

    def __init__(self) -> None:
        self._ahead_since: int | None = None
        self._offset_ms = now_ms() - time.monotonic_ns() // 1_000_000

    def __call__(self) -> int:
        elapsed, now = time.monotonic_ns() // 1_000_000, now_ms()
        if now - elapsed > self._offset_ms + self._LEAP_MS:
            self._ahead_since = self._ahead_since or elapsed
            if elapsed < self._ahead_since + self._LASTED_MS:
                return elapsed + self._offset_ms
        self._ahead_since, self._offset_ms = None, now - elapsed
        return now


steady_ms = SteadyClock()
