"""The time of day, for stamping records. Intervals and deadlines go by `time.monotonic`."""

import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000
