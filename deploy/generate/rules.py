"""The alerts as a Prometheus rule file and as a Grafana provisioning file."""

from typing import Any

from deploy.generate.alerts import ALERTS, Alert

GROUP = "grounded-decision"
TITLE_PREFIX = "GroundedDecision"
_WHERE = (
    "{{ with .Labels.app }}{{ . }}{{ else }}No worker is scraped{{ end }}"
    "{{ with .Labels.segment }}, segment {{ . }}{{ end }}"
)


def prometheus_rules(runbook_url: str) -> dict[str, Any]:
    rules = [
        {"alert": TITLE_PREFIX + alert.name, "expr": alert.query, **_shared(alert, runbook_url)}
        for alert in ALERTS
    ]
    return {"groups": [{"name": GROUP, "rules": rules}]}


def grafana_rules(runbook_url: str, datasource_uid: str) -> dict[str, Any]:
    """Written by hand: the SDK models Grafana's HTTP API, whose fields differ from the file's."""
    rules = [
        {
            "uid": f"{GROUP}-{alert.name.lower()}",
            "title": TITLE_PREFIX + alert.name,
            "condition": "B",
            "data": _grafana_queries(alert, datasource_uid),
            # As in Prometheus, a query that returns nothing is the healthy state.
            "noDataState": "OK",
            "execErrState": "Error",
            **_shared(alert, runbook_url),
        }
        for alert in ALERTS
    ]
    group = {"orgId": 1, "name": GROUP, "folder": GROUP, "interval": "30s", "rules": rules}
    return {"apiVersion": 1, "groups": [group]}


def _shared(alert: Alert, runbook_url: str) -> dict[str, Any]:
    return {
        "for": alert.lasting,
        "labels": {"severity": alert.severity},
        "annotations": {
            "summary": f"{_WHERE}: {alert.summary}.",
            "runbook_url": f"{runbook_url}#{alert.name.lower()}",
        },
    }


def _grafana_queries(alert: Alert, datasource_uid: str) -> list[dict[str, Any]]:
    # Grafana fires on values other than 0, where Prometheus fires on any, so `group` makes each 1.
    query = f"group without () (\n{alert.query}\n)"
    above_zero = [{"evaluator": {"type": "gt", "params": [0]}}]
    return [
        {
            "refId": "A",
            "datasourceUid": datasource_uid,
            "relativeTimeRange": {"from": 600, "to": 0},
            "model": {"refId": "A", "expr": query, "instant": True, "range": False},
        },
        {
            "refId": "B",
            "datasourceUid": "__expr__",
            "relativeTimeRange": {"from": 0, "to": 0},
            "model": {
                "refId": "B",
                "type": "threshold",
                "expression": "A",
                "conditions": above_zero,
            },
        },
    ]
