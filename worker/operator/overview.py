"""One view of a deployment, gathered from Kafka alone."""

from collections.abc import AsyncIterable, Iterable
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer
from aiokafka.admin import AIOKafkaAdminClient

from grounded_decision.loop.control.state import ControlState
from grounded_decision.loop.monitor.status import Status
from worker.kafka.client.connection import Connection
from worker.kafka.client.reading import committed_offsets, partitions_of, read_topic
from worker.runtime.clock import now_ms
from worker.topics.control import open_control_log, versions_in_force
from worker.topics.junk import without_junk
from worker.topics.names import Names
from worker.topics.status import REPORT_MAX_AGE_S, WORKER_REPORTS, WorkerReport

# For the last word of a monitor that is down.
_REPORTS_SEARCHED = 2000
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
        found |= dict.fromkeys(("weight_by", "acts_weight", "errors_weight"))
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
            "models": versions_in_force(control),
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
                    "models": role.versions,
                    "partitions": role.partitions,
                }
                for worker in self.workers
                for role in worker.roles
            ],
        }


async def running_workers(connection: Connection, names: Names) -> list[WorkerReport]:
    """Each one's latest report."""
    since_ms = now_ms() - REPORT_MAX_AGE_S * 1000
    records = read_topic(connection, names.status, since_ms=since_ms)
    latest = {report.worker: report for report in await _reports(records)}
    return [
        report
        for _, report in sorted(latest.items())
        if report.at_ms >= since_ms and any(role.not_ready != "stopped" for role in report.roles)
    ]


async def _reports(records: AsyncIterable[Any]) -> list[WorkerReport]:
    return [report for _, report in without_junk(WORKER_REPORTS, [r async for r in records])]


def _status_in(reports: Iterable[WorkerReport]) -> Status | None:
    return next((role.status for report in reports for role in report.roles if role.status), None)


async def _last_status(connection: Connection, names: Names) -> Status | None:
    records = read_topic(connection, names.status, last=_REPORTS_SEARCHED)
    return _status_in(reversed(await _reports(records)))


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
        workers = await running_workers(connection, names)
        status = _status_in(sorted(workers, key=lambda report: -report.at_ms))
        is_up, status = status is not None, status or await _last_status(connection, names)
        return Overview(names.app, now_ms(), control.state, status, is_up, workers, lag)


async def _lag(admin: AIOKafkaAdminClient, asker: AIOKafkaConsumer, group: str, topic: str) -> int:
    partitions = partitions_of(asker, topic)
    committed = await committed_offsets(admin, group, partitions)
    ends = await asker.end_offsets(partitions)
    return sum(max(ends[tp] - max(committed[tp].offset, 0), 0) for tp in partitions)
