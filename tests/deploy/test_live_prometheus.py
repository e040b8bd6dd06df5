"""A real Prometheus scrapes two apps on real Kafka: one drifts, and the other has segments."""

import json
import math
import re
import time
from concurrent.futures import ThreadPoolExecutor

from deploy.generate.dashboard import RISKS
from deploy.generate.files import DASHBOARD, PROMETHEUS_RULES
from grounded_decision.history import write_history
from grounded_decision.learn import RiskTarget
from grounded_decision.learn.segments import learn_policy
from grounded_decision.simulate import simulate
from tests.support.deployment import Deployment, eventually
from tests.support.prometheus import monitoring

BOARD = json.loads(DASHBOARD.read_text())
CASES = 9000
WEIGHTS = ["Weight of acts", "Weight of errors"]


def start(deployment, segment_by, steer, weight_by=None):
    params = deployment.directory.with_suffix(".json")
    learn_policy(simulate(5000), RiskTarget(0.05), segment_by=segment_by, weight_by=weight_by).save(
        params
    )
    few = ["--partitions", 1, "--ledger-partitions", 1]
    return deployment.worker("--params", params, *few, "--steer", steer, window="2s")


def feed(deployment, drift_at):
    path = deployment.directory / "traffic.parquet"
    write_history(simulate(CASES, seed=1, drift_at=drift_at), path)
    deployment.command("feed", path, "--rate", 450, "--outcome-delay", "500ms")


class Viewer:
    """Runs the committed dashboard's queries with its variables filled in, as Grafana would."""

    def __init__(self, servers, since, app, segment=".*"):
        self._servers, self._span = servers, {"start": since, "end": time.time(), "step": 1}
        self._variables = {"$__rate_interval": "5s", "$__interval": "1s", "$namespace": ".*"}
        self._variables |= {"$app": app, "$segment": segment}

    def _filled(self, query):
        for name, value in self._variables.items():
            query = query.replace(name, value)
        return query

    def lines(self, target):
        """The labels and the numbers of each series that has any."""
        query = self._filled(target["expr"])
        if target.get("instant"):
            found = self._servers.api("query", query=query)["result"]
        else:
            found = self._servers.api("query_range", query=query, **self._span)["result"]
        lines = []
        for series in found:
            numbers = [float(value) for _, value in series.get("values") or [series["value"]]]
            if numbers := list(filter(math.isfinite, numbers)):
                lines.append((series["metric"], numbers))
        return lines

    def panels(self):
        """By title, each query's lines."""
        panels = [panel for panel in BOARD["panels"] if panel["type"] != "row"]
        return {panel["title"]: list(map(self.lines, panel["targets"])) for panel in panels}

    def marks(self):
        return {
            marks["name"]: sum(len(numbers) for _, numbers in self.lines(marks))
            for marks in BOARD["annotations"]["list"]
        }

    def choices(self, label):
        (query,) = [v["query"] for v in BOARD["templating"]["list"] if v["name"] == label]
        selector = query.removeprefix("label_values(").removesuffix(f", {label})")
        return set(
            self._servers.api(f"label/{label}/values", **{"match[]": self._filled(selector)})
        )


def test_a_drift_fills_the_dashboard_and_reaches_alertmanager(
    prometheus_programs, broker, tmp_path
):
    with (
        Deployment(broker, tmp_path / "drifting") as drifting,
        Deployment(broker, tmp_path / "steady") as steady,
    ):
        worker, other = (
            start(drifting, None, "off"),
            start(steady, "proposed_action", "tighten", "amount"),
        )
        app, ports = drifting.names.app, [worker.port, other.port]
        with monitoring(prometheus_programs, tmp_path, PROMETHEUS_RULES, ports) as servers:
            worker.wait_until_ready()
            other.wait_until_ready()
            up = "sum(grounded_decision_role_ready) == 6"
            eventually(lambda: servers.api("query", query=up)["result"])
            assert servers.received_alerts() == []

            since = time.time()
            with ThreadPoolExecutor() as pool:
                list(pool.map(feed, (drifting, steady), (0.25, None)))
            steady.send(steady.names.evidence, [b"not JSON"])
            promoted = f'grounded_decision_promotions_total{{app="{app}"}} > 0'
            eventually(lambda: servers.api("query", query=f"({promoted})[3s:1s]")["result"])
            eventually(lambda: len(servers.received_alerts()) >= 2)
            alerts = {alert["labels"]["alertname"]: alert for alert in servers.received_alerts()}
            assert sorted((name, alert["labels"]["app"]) for name, alert in alerts.items()) == [
                ("GroundedDecisionDeadLetters", steady.names.app),
                ("GroundedDecisionRiskAboveTarget", app),
            ]
            assert len(servers.received_alerts()) == 2
            assert alerts["GroundedDecisionRiskAboveTarget"]["annotations"] == {
                "summary": f"{app}: the error rate is above its target.",
                "runbook_url": "docs/runbook.md#riskabovetarget",
            }
            (group,) = servers.api("rules")["groups"]
            assert {rule["health"] for rule in group["rules"]} == {"ok"}

            check_the_drift_shows(Viewer(servers, since, app), drifting.status())
            check_the_segments_show(servers, since, steady.names.app)
            assert re.search(r"\n *allow +[-+][\d,.]+ in amount ", steady.command("status").stdout)
            assert Viewer(servers, since, app).choices("app") == {app, steady.names.app}


def without_data(panels):
    return [title for title, queries in panels.items() if not all(queries)]


def check_the_drift_shows(viewer, status):
    panels = viewer.panels()
    assert without_data(panels) == [*WEIGHTS, "Error budget", "Cut-off", "Share held by steering"]
    target, *_, lower_bound = (lines[0][1] for lines in panels["Error rate against the target"])
    assert set(target) == {0.05}
    assert min(lower_bound) < 0.05 <= max(lower_bound)
    (reasons,) = panels["Holds a second, by reason"]
    assert {"reason": "risk_above_target"} in [labels for labels, _ in reasons]
    assert panels["Alarms"] == [[({}, [status["alarms"]])]]
    assert viewer.marks()["Alarms"] == status["alarms"] >= 1
    assert viewer.marks()["Promotions"] >= 1
    assert panels["Segments now"][0][0][0] == {"segment": "(none)"}


def check_the_segments_show(servers, since, app):
    viewer = Viewer(servers, since, app)
    panels, segments = viewer.panels(), {"allow", "block"}
    # It has a line only while steering has moved it.
    assert set(without_data(panels)) <= {"Cut-off"}
    assert viewer.choices("segment") == segments
    assert {labels["segment"] for labels, _ in panels["Segments now"][0]} == segments
    assert panels["Risk"][0][0][1] < [list(RISKS).index("above_target")]
    assert viewer.marks()["Alarms"] == 0
    (holds,) = panels["Holds a second, by segment"]
    assert {labels["segment"] for labels, _ in holds} >= segments
    (shares,) = Viewer(servers, since, app, "allow").panels()["Share acted on"]
    assert [labels for labels, _ in shares] == [{"segment": "allow"}]
