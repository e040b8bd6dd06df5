"""The text of each generated file."""

import json
import re
from pathlib import Path

import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.generate.dashboard import build_dashboard
from deploy.generate.rules import grafana_rules, prometheus_rules
from worker.metrics.catalogue import CATALOGUE, PREFIX

ROOT = Path(__file__).parents[2]
DASHBOARD = ROOT / "deploy/grafana/dashboards/grounded-decision.json"
GRAFANA_RULES = ROOT / "deploy/grafana/provisioning/alerting/grounded-decision.yaml"
PROMETHEUS_RULES = ROOT / "deploy/prometheus/alerts.yaml"
METRICS_PAGE = ROOT / "docs/metrics.md"

RUNBOOK_URL = "docs/runbook.md"
DATASOURCE_UID = "prometheus"
_METRICS_TABLE = re.compile(r"^\| Metric \|.*\n(\|.*\n)*", re.MULTILINE)


def generated_files(
    runbook_url: str = RUNBOOK_URL, datasource_uid: str = DATASOURCE_UID
) -> dict[Path, str]:
    return {
        DASHBOARD: json.dumps(build_dashboard(), cls=JSONEncoder, indent=2, sort_keys=True) + "\n",
        GRAFANA_RULES: _as_yaml(grafana_rules(runbook_url, datasource_uid)),
        PROMETHEUS_RULES: _as_yaml(prometheus_rules(runbook_url)),
        METRICS_PAGE: _METRICS_TABLE.sub(lambda _: _metrics_table(), METRICS_PAGE.read_text()),
    }


def _metrics_table() -> str:
    rows = [("Metric", "Type", "Labels", "From", "Meaning"), ("---",) * 5]
    for metric in CATALOGUE.values():
        name = metric.full_name.removeprefix(PREFIX)
        labels = ", ".join(f"`{label}`" for label in metric.labels)
        rows.append((f"`{name}`", metric.kind, labels, metric.source, metric.help))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


class _Dumper(yaml.SafeDumper):
    """Writes a query of several lines as those lines."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _as_yaml(document: object) -> str:
    header = "# Written by `python -m deploy.generate` from deploy/generate/alerts.py.\n"
    return header + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=1000)
