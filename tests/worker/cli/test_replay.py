import json
from html.parser import HTMLParser

import numpy as np
import pytest

from grounded_decision.history import write_history
from tests.support.control_log import policy
from tests.support.episodes import scored_history
from worker.cli.app import run_command

MARKUP = "<script>alert(1)</script> $x$"
TIMING = ["--outcome-window", "1d", "--outcome-delay", "1h"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("grounded_decision.replay.driver.MOST_STEPS", 40)
    rows = np.arange(6000)
    history = scored_history(
        np.random.default_rng(0),
        len(rows),
        lambda scores: np.where((rows > 1000) & (rows % 2 == 1) & (scores > 0.5), 0.6, 0.01),
        country=["de", MARKUP] * 3000,
    )
    write_history(history, tmp_path / "history.jsonl")
    write_history(history.take(slice(1)), tmp_path / "one.jsonl")
    policy(acts_below=0.9).save("plain.json")
    policy("de", MARKUP, "empty", acts_below=0.9).save("segmented.json")


def read_page(path):
    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, _attributes: tags.append(tag)
    parser.handle_data = text.append
    parser.feed(path.read_text())
    return tags, text


def test_json_has_the_totals_beside_the_frozen_params(capsys):
    assert (
        run_command(["replay", "history.jsonl", "--params", "plain.json", *TIMING, "--json"]) == 0
    )
    summary = json.loads(capsys.readouterr().out)
    assert (summary["cases"], summary["outcomes"], summary["alarms"]) == (6000, 6000, 1)
    assert summary["promotions"] == [e["kind"] for e in summary["events"]].count("promotion") > 0
    assert 0 < summary["held_by_steering"] < summary["cases"] - summary["acts"]
    assert summary["best_fixed"]["error_rate"] <= summary["max_risk"]
    assert summary["errors"] < summary["frozen"]["errors"]
    assert summary["acts"] < summary["frozen"]["acts"]


def test_the_report_draws_each_segment_and_keeps_its_name_as_text(tmp_path, capsys):
    options = ["--params", "segmented.json", *TIMING, "--report", "report.html"]
    assert run_command(["replay", "history.jsonl", *options]) == 0
    tags, text = read_page(tmp_path / "report.html")
    assert (tags.count("svg"), "script" in tags) == (14, False)
    assert {f"{MARKUP}: error rate", "Alarm", "Promotion", "Lower bound", "Upper bound"} < set(text)
    assert {f"{MARKUP}: Error budget", "Best fixed, in hindsight"} < set(text)
    assert capsys.readouterr().out.splitlines()[0] in text


def test_a_cold_start_on_a_single_case_still_gives_a_report(tmp_path):
    options = ["--max-risk", "5%", *TIMING, "--report", "report.html"]
    assert run_command(["replay", "one.jsonl", *options]) == 0
    assert "The closed loop acted on no case." in read_page(tmp_path / "report.html")[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (TIMING, "--max-risk"),
        (["--params", "plain.json", "--outcome-window", "1d"], "--outcome-delay"),
        (["--params", "plain.json", *TIMING, "--max-risk", "0.01"], "learned for a risk of 5%"),
        (["--params", "plain.json", *TIMING, "--relearn", "off", "--relearn-every", "1d"], "off"),
        (["--params", "plain.json", *TIMING, "--report", "history.jsonl"], "overwrite"),
    ],
)
def test_a_mistake_is_named(options, message, capsys):
    assert run_command(["replay", "history.jsonl", *options]) == 1
    assert message in " ".join(capsys.readouterr().err.split())
