"""What a role's process is told when it starts. The monitor's options come by the control log."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from worker.kafka.client.connection import Connection
from worker.kafka.serde.registry import RegistryOptions
from worker.topics.names import Names


@dataclass(frozen=True, kw_only=True)
class WorkerConfig:
    connection: Connection
    names: Names
    # The same after a restart, so that the worker gets back the partitions it has on disk.
    worker_name: str
    data_dir: Path
    registry: RegistryOptions | None = None
    exactly_once: bool = True
    max_evidence_age_ms: int | None = None
    skip_lost_records: bool = False
    # The demo's broker, which can neither create nor describe topics nor delete records.
    embedded_broker: bool = False
    log_format: str = "text"
    log_level: str = "info"

    # Found at set-up, by topic.
    partition_counts: Mapping[str, int] = field(default_factory=dict)
    size_limits: Mapping[str, int] = field(default_factory=dict)

    @property
    def join_dir(self) -> Path:
        return self.data_dir / self.names.ledger
