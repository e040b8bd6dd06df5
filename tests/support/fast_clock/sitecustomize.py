"""On a worker's PYTHONPATH, sets its clock 50 minutes ahead while $CLOCK_IS_AHEAD exists."""

import os
import time
from pathlib import Path

_SWITCH = Path(os.environ["CLOCK_IS_AHEAD"])
_true_ns = time.time_ns


def _time_ns():
    return _true_ns() + _SWITCH.exists() * 50 * 60 * 10**9


time.time_ns = _time_ns
time.time = lambda: _time_ns() / 10**9
