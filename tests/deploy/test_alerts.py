"""Each alert, silent and then firing, under `promtool test rules`."""

import json
import re
import subprocess

import pytest
import yaml

from deploy.generate.alerts import ALERTS
from deploy.generate.files import GRAFANA_RULES, PROMETHEUS_RULES
from deploy.generate.rules import TITLE_PREFIX
from tests.deploy.alert_cases import (
    ALARM,
    CASES,
    DE,
    ENDS,
    EXPECTED_HOLDS,
    HEALTHY,
    HELD,
    PASSED,
    QUARTILE,
    STEERED,
    TURNS_ON,
)
from worker.metrics.catalogue import PREFIX

BY_NAME = {alert.name: alert for alert in ALERTS}


def inputs(changes):
    """The changed app, beside a healthy one and a healthy namesake in another namespace."""
    apps = {
        'namespace="live",app="pay"': HEALTHY | changes,
        'namespace="live",app="other"': HEALTHY,
        'namespace="staging",app="pay"': HEALTHY,
    }
    return [
        {"series": PREFIX + name.replace("{", f"{{{app},"), "values": values}
        for app, series in apps.items()
        for name, values in series.items()
        if values
    ]


def expect(name, minute, labels=None, where=None):
    check = {"alertname": TITLE_PREFIX + name, "eval_time": f"{minute}m", "exp_alerts": []}
    if labels is not None:
        alert = BY_NAME[name]
        words = re.sub(r"{{ \.Labels\.(\w+) }}", lambda match: labels[match[1]], alert.summary)
        annotations = {
            "summary": f"{where}: {words}.",
            "runbook_url": f"docs/runbook.md#{name.lower()}",
        }
        labels = labels | {"severity": alert.severity}
        check["exp_alerts"] = [{"exp_labels": labels, "exp_annotations": annotations}]
    return check


def run_promtool(promtool, directory, rules, series, checks):
    # JSON is YAML, and much quicker to write.
    (directory / "rules.json").write_text(json.dumps({"groups": [{"name": "g", "rules": rules}]}))
    tests = [{"interval": "1m", "input_series": series, "alert_rule_test": checks}]
    path = directory / "test.json"
    path.write_text(json.dumps({"rule_files": ["rules.json"], "tests": tests}))
    done = subprocess.run([promtool, "test", "rules", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def prometheus_rules():
    return yaml.safe_load(PROMETHEUS_RULES.read_text())["groups"][0]["rules"]


@pytest.fixture(scope="module")
def both_rules(prometheus_rules):
    """With Grafana's as rules that fire when it would: where the query gives more than 0."""
    return prometheus_rules + [
        {
            "alert": f"Grafana{rule['title']}",
            "expr": f"{rule['data'][0]['model']['expr']} > 0",
            **{key: rule[key] for key in ("for", "labels", "annotations")},
        }
        for rule in yaml.safe_load(GRAFANA_RULES.read_text())["groups"][0]["rules"]
    ]


def test_every_alert_has_a_case():
    assert {case.alert for case in CASES} == BY_NAME.keys()


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.alert}: {case.story}")
def test_silent_then_firing(promtool, tmp_path, both_rules, case):
    rules = [rule for rule in both_rules if rule["alert"].endswith(case.alert)]
    labels = {"namespace": "live", "app": "pay", **case.labels}
    where = "pay, segment de" if case.labels == DE else "pay"
    checks = [expect(case.alert, case.silent)]
    checks += [expect(case.alert, minute, labels, where) for minute in case.firing]
    checks += [check | {"alertname": f"Grafana{check['alertname']}"} for check in checks]
    run_promtool(promtool, tmp_path, rules, inputs(case.changes), checks)


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({}, id="healthy"),
        pytest.param(
            dict.fromkeys((HELD, EXPECTED_HOLDS), "0+10x40 690+290x60")
            | {PASSED: "0+990x40 40310+710x60"},
            id="stricter params are promoted",
        ),
        pytest.param(
            STEERED | {ALARM: TURNS_ON, 'phase{phase="acting_in_alarm",segment="de"}': TURNS_ON},
            id="a weekend raises the alarm, and steering answers it",
        ),
        pytest.param(
            {
                'pending_cases{instance="a"}': ENDS,
                'pending_cases{instance="b"}': "_x12 500x90",
                'control_refused_offset{instance="a"}': "3x10 stale",
                'control_refused_offset{instance="b"}': "_x12 3x90",
                'relearn_attempts_total{result="failed",segment="de",instance="a"}': "2x10 stale",
                'relearn_attempts_total{result="failed",segment="de",instance="b"}': "_x12 2x90",
            },
            id="the monitor moves, with its totals",
        ),
        pytest.param(
            {
                'control_offset{instance="a"}': "1+1x100",
                'control_offset{instance="b"}': "0+1x100",
                'params_info{fingerprint="old",instance="a"}': ENDS,
                'params_info{fingerprint="new",instance="a"}': "_x11 1x90",
                'params_info{fingerprint="old",instance="b"}': "1x11 stale",
                'params_info{fingerprint="new",instance="b"}': "_x12 1x90",
            },
            id="one worker is scraped just before each change",
        ),
        pytest.param(
            {name: "0x100" for name in HEALTHY if "_total" in name or "_bucket" in name},
            id="no traffic",
        ),
        pytest.param(
            {name: "0x100" for name in HEALTHY if name.startswith(("scores", "checked"))}
            | {QUARTILE % 1: "0+4x100", HELD: "0+4x100"},
            id="too few cases to compare with the history",
        ),
    ],
)
def test_nothing_fires(promtool, tmp_path, prometheus_rules, changes):
    checks = [expect(name, minute) for name in BY_NAME for minute in (*range(10, 20), 45, 95)]
    run_promtool(promtool, tmp_path, prometheus_rules, inputs(changes), checks)


def test_a_hold_on_fifty_segments_is_one_alert(promtool, tmp_path, prometheus_rules):
    held = {}
    for name in ("de", *(f"s{number}" for number in range(48))):
        held[f'holding{{segment="{name}"}}'] = TURNS_ON
        held[f'phase{{phase="operator_hold",segment="{name}"}}'] = TURNS_ON
    checks = [expect(name, 95) for name in BY_NAME if name != "HoldingEverything"]
    checks.append(expect("HoldingEverything", 95, {"namespace": "live", "app": "pay"}, "pay"))
    run_promtool(promtool, tmp_path, prometheus_rules, inputs(held), checks)


def test_a_prometheus_that_scrapes_no_worker_says_so(promtool, tmp_path, prometheus_rules):
    checks = [expect("MonitorAbsent", 1), expect("MonitorAbsent", 2, {}, "No worker is scraped")]
    run_promtool(promtool, tmp_path, prometheus_rules, [], checks)
