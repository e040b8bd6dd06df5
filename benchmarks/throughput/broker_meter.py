"""What an engine costs the broker. Of a broker that was started elsewhere, nothing is known."""

import contextlib
import math

import psutil


class BrokerMeter:
    def __init__(self, local=None):
        self._process = local and psutil.Process(local.process.pid)
        self._data = local and local.directory / "data"
        # Each segment's greatest size, since engines trim their logs and the broker compacts them.
        self._sizes = {}

    def cpu_seconds(self):
        return sum(self._process.cpu_times()[:2]) if self._process else math.nan

    def bytes_written(self, topics):
        """So far, to all of an app's topics but its input."""
        if not self._data:
            return math.nan
        sizes = self._sizes.setdefault(topics.app, {})
        for segment in self._data.glob(f"{topics.app}*/*.log"):
            if not segment.parent.name.startswith((topics.evidence, topics.outcomes)):
                with contextlib.suppress(FileNotFoundError):
                    sizes[segment] = max(segment.stat().st_size, sizes.get(segment, 0))
        return sum(sizes.values())
