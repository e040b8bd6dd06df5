"""What a role tells its supervisor, and what a worker tells `status`."""

import msgspec

from grounded_decision.loop.monitor.status import Status
from grounded_decision.loop.records.codec import Codec

REPORT_EVERY_S = 1.0
# A report older than this says nothing of the present.
REPORT_MAX_AGE_S = 10
# The one `segment` label for all values that the params never saw.
UNSEEN_SEGMENT = "(unseen)"
# And the one `model` label for all cases that no params are for.
NO_PARAMS = "(no params)"
LATENCY_BUCKETS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)


class RoleReport(msgspec.Struct, omit_defaults=True):
    role: str
    # Why the role cannot work now, if it cannot.
    not_ready: str | None = None
    # Input is waiting and nothing has moved for a long time.
    stalled: bool = False
    # Whether this process has seen a batch through, or found nothing to read.
    has_worked: bool = False
    # The last control record applied, and the versions that it left in force, by model.
    control_offset: int = -1
    models: dict[str, str] = {}
    # That of the model that came last.
    params: str | None = None
    # By topic, for the partitions that this process owns.
    partitions: dict[str, list[int]] = {}
    lag: dict[str, int] = {}
    # Metric, label value and count.
    counters: list[tuple[str, str, int]] = []
    # Only from the monitor's current owner.
    status: Status | None = None

    @property
    def versions(self) -> dict[str, str]:
        """A report of release 0.1.0 has no models."""
        return self.models or ({"": self.params} if self.params else {})


class WorkerReport(msgspec.Struct):
    worker: str
    at_ms: int
    roles: list[RoleReport]


WORKER_REPORTS: Codec[WorkerReport] = Codec("status record", WorkerReport)
