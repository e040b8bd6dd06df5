import json
import re

import pytest
import yaml

from deploy.generate.alerts import ALERTS
from deploy.generate.files import (
    DASHBOARD,
    GRAFANA_RULES,
    PROMETHEUS_RULES,
    ROOT,
    generated_files,
)
from deploy.generate.promql import series

FILES = generated_files()


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_the_committed_file_is_the_generators(path):
    assert path.read_text() == FILES[path], "run: python -m deploy.generate"


def test_a_query_cannot_name_what_the_catalogue_lacks():
    with pytest.raises(KeyError):
        series("risk")
    with pytest.raises(KeyError, match="no label segment"):
        series("holds", segment="de")


def test_the_runbook_url_and_the_data_source_can_be_chosen():
    files = generated_files("https://wiki.example.com/runbook", "mine")
    for path in (GRAFANA_RULES, PROMETHEUS_RULES):
        assert files[path].count("https://wiki.example.com/runbook#") == len(ALERTS)
    assert files[GRAFANA_RULES].count("datasourceUid: mine") == len(ALERTS)


def test_panels_fill_the_grid_without_overlap():
    places = [panel["gridPos"] for panel in json.loads(DASHBOARD.read_text())["panels"]]
    cells = [
        (place["x"] + x, place["y"] + y)
        for place in places
        for x in range(place["w"])
        for y in range(place["h"])
    ]
    height = max(y for _, y in cells) + 1
    assert sorted(cells) == [(x, y) for x in range(24) for y in range(height)]


def test_grafanas_rules_meet_its_limits():
    text = GRAFANA_RULES.read_text()
    assert "$" not in text, "Grafana would read an environment variable"
    (group,) = yaml.safe_load(text)["groups"]
    sources = ROOT / "deploy/grafana/provisioning/datasources/prometheus.yaml"
    (source,) = yaml.safe_load(sources.read_text())["datasources"]
    assert len({rule["uid"] for rule in group["rules"]}) == len(ALERTS)
    for rule in group["rules"]:
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,40}", rule["uid"])
        assert rule["data"][0]["datasourceUid"] == source["uid"]


def test_each_alert_links_to_a_runbook_entry_with_commands():
    runbook = (ROOT / "docs/runbook.md").read_text()
    entries = {
        title.lower(): body
        for title, body in re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", runbook, re.M | re.S)
    }
    (group,) = yaml.safe_load(PROMETHEUS_RULES.read_text())["groups"]
    for rule in group["rules"]:
        page, anchor = rule["annotations"]["runbook_url"].split("#")
        assert page == "docs/runbook.md"
        entry = entries.pop(anchor)
        assert "grounded-decision " in entry, anchor
        lasting = "at once" if rule["for"] == "0s" else f"after {rule['for']}"
        assert f"{rule['labels']['severity'].capitalize()}, {lasting}." in entry, anchor
    assert entries == {}
