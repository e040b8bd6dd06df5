"""The commands in the Compose file, the manifests and the docs are ones that the program takes."""

import re
import shlex

import pytest
import yaml
from cyclopts import CycloptsError

from deploy.generate.files import ROOT
from worker.cli import app as cli
from worker.cli.config import ConfigSource

DEPLOY = ROOT / "deploy"
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
WORKLOADS = {
    document["kind"]: document["spec"]
    for name in ("decide.yaml", "join.yaml")
    for document in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())
    if document["kind"] in ("Deployment", "StatefulSet")
}


def parse(words, config=None):
    """The command's arguments. Raises if it would refuse them."""
    cli.app.config = ConfigSource(cli.app, config)
    try:
        return cli.app.parse_args(words)[1].arguments
    finally:
        cli.app.config = None


def commands_in(text):
    """In a code block or a code span, and after `exec`, but not as the name of something."""
    found = re.findall(r"(?:^|`|-- |exec worker )grounded-decision ([^`#\n]+)", text, re.M)
    return [shlex.split(line) for line in found]


@pytest.mark.parametrize("page", ["runbook.md", "deployment.md"])
def test_the_docs_commands_parse(monkeypatch, page):
    monkeypatch.setenv("GROUNDED_DECISION_BROKER", "127.0.0.1:9")
    commands = commands_in((ROOT / "docs" / page).read_text())
    assert len(commands) >= 3
    for words in {tuple(words) for words in commands}:
        parse(words)


def test_the_compose_services_hand_their_files_on(monkeypatch):
    past, learn, traffic = map(parse, commands_in(SERVICES["learn"]["command"][0]))
    feed = parse(shlex.split(SERVICES["traffic"]["command"]))
    for name, value in SERVICES["worker"]["environment"].items():
        monkeypatch.setenv(name, value)
    run = parse(shlex.split(SERVICES["worker"]["command"]))
    assert learn["history"] == past["output"]
    assert run["params"] == [learn["output"]]
    assert feed["history"] == traffic["output"]
    assert feed["kafka"] == run["kafka"]
    listeners = SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"://{run['kafka'].broker}" in listeners
    assert feed["outcome_delay"] < run["monitor"].outcome_window
    assert run["monitor"].steer == "tighten"


def test_compose_publishes_on_loopback_only_and_mounts_files_that_exist():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert len(ports) == 4
    assert all(port.startswith("127.0.0.1:") for port in ports)
    for name in ("prometheus", "grafana"):
        assert all((DEPLOY / mount.split(":")[0]).exists() for mount in SERVICES[name]["volumes"])


def test_the_pods_run_every_role_once_the_required_options_are_filled_in(tmp_path):
    shipped, filled = DEPLOY / "kubernetes" / "config.toml", tmp_path / "config.toml"
    filled.write_text(re.sub(r"^# (?=[a-z-]+ = )", "", shipped.read_text(), flags=re.M))
    containers = {kind: w["template"]["spec"]["containers"][0] for kind, w in WORKLOADS.items()}
    decide, join = (parse(containers[kind]["args"], filled) for kind in containers)
    assert (decide["role"], join["role"]) == ("decide", "join,monitor")

    mounts = {m["name"]: m["mountPath"] for m in containers["StatefulSet"]["volumeMounts"]}
    (claim,) = WORKLOADS["StatefulSet"]["volumeClaimTemplates"]
    assert join["data_dir"].is_relative_to(mounts[claim["metadata"]["name"]])
    assert join["kafka"].sasl_password_file.is_relative_to(mounts["secrets"])
    assert parse(["status"], filled)["kafka"] == join["kafka"]
    with pytest.raises(CycloptsError, match="outcome-window"):
        parse(containers["Deployment"]["args"], shipped)
