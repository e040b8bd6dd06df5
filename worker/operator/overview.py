"""One view of a deployment, gathered from Kafka alone."""

from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer
from aiokafka.admin import AIOKafkaAdminClient

from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.monitor.status import Status
from worker.kafka.connection import Connection
from worker.kafka.control_log import open_control_log
from worker.kafka.names import Names
from worker.kafka.outbox import now_ms
from worker.kafka.reading import committed_offsets, partitions_of, read_topic
from worker.reports import REPORT_MAX_AGE_S, WORKER_REPORTS, WorkerReport

# Enough status records to hear from each of a few hundred workers.
_RECENT_REPORTS = 2000
TOTALS = ("cases", "acts", "errors", "outcomes", "alarms", "promotions")


class Overview(msgspec.Struct):
    app: str
    at_ms: int
    control: ControlState
    # The monitor's latest word, which is old if `monitor_is_up` is false.
    monitor: Status | None
    monitor_is_up: bool
    workers: list[WorkerReport]
    # Offsets that no transaction has committed yet, by topic.
    lag: dict[str, int]

    @property
    def problems(self) -> list[str]:
        """What is wrong with the workers themselves."""
        roles = [role for worker in self.workers for role in worker.roles]
        consequences = {
            "decide": "No decider is running, so no decisions are made.",
            "join": "No join is running, so the counts stand still and no alarm can be raised.",
        }
        running = {role.role for role in roles}
        problems = [text for role, text in consequences.items() if role not in running]
        if not self.monitor_is_up:
            figures = "The figures are its last." if self.monitor else "There are no figures."
            problems.append(f"No monitor is reporting, so no alarm can be raised. {figures}")
        return problems

    def to_dict(self) -> dict[str, Any]:
        control = self.control
        found: dict[str, Any] = dict.fromkeys(TOTALS, 0) | {"segments": [], "notes": []}
        found |= msgspec.to_builtins(self.monitor) if self.monitor else {}
        if not self.monitor_is_up:
            for part in (found, *found["segments"]):
                if part.get("risk_status") != "above_target":
                    part["risk_status"] = "insufficient_data"
        return found | {
            "app": self.app,
            "monitor_is_up": self.monitor_is_up,
            "notes": self.problems + found["notes"],
            # The control log is fresher than any report.
            "control_offset": control.offset,
            "params": control.policy.fingerprint if control.policy else None,
            "alarms": control.alarms,
            "promotions": control.promotions,
            "refused": msgspec.to_builtins(list(control.refused)),
            "lag": self.lag,
            "workers": [
                {
                    "worker": worker.worker,
                    "role": role.role,
                    "ready": role.not_ready is None,
                    "not_ready": role.not_ready,
                    "control_offset": role.control_offset,
                    "up_to_date": role.control_offset >= control.activation,
                    "params": role.params,
                    "partitions": role.partitions,
                }
                for worker in self.workers
                for role in worker.roles
            ],
        }


async def recent_reports(
    connection: Connection, names: Names
) -> tuple[list[WorkerReport], Status | None]:
    """Each running worker's latest report, and the last status that a monitor published."""
    latest: dict[bytes, bytes] = {}
    values = []
    async for record in read_topic(connection, names.status, last=_RECENT_REPORTS):
        latest[record.key] = record.value
        values.append(record.value)
    reports = map(WORKER_REPORTS.decode, reversed(values))
    status = next((role.status for report in reports for role in report.roles if role.status), None)
    oldest_ms = now_ms() - REPORT_MAX_AGE_S * 1000
    running = [
        report
        for report in map(WORKER_REPORTS.decode, latest.values())
        if report.at_ms >= oldest_ms and any(role.not_ready != "stopped" for role in report.roles)
    ]
    return sorted(running, key=lambda report: report.worker), status


async def gather_overview(connection: Connection, names: Names) -> Overview:
    async with (
        open_control_log(connection, names.control) as control,
        connection.open(connection.admin()) as admin,
    ):
        names = names.as_logged(control.state.topics)
        lag = {
            topic: await _lag(admin, control.asker, names.group(role), topic)
            for role in ("decide", "join")
            for topic in names.inputs(role)
        }
        workers, status = await recent_reports(connection, names)
        is_up = any(role.status for worker in workers for role in worker.roles)
        return Overview(names.app, now_ms(), control.state, status, is_up, workers, lag)


async def _lag(admin: AIOKafkaAdminClient, asker: AIOKafkaConsumer, group: str, topic: str) -> int:
    partitions = partitions_of(asker, topic)
    committed = await committed_offsets(admin, group, partitions)
    ends = await asker.end_offsets(partitions)
    return sum(max(ends[tp] - max(committed[tp].offset, 0), 0) for tp in partitions)
