from datetime import timedelta
from pathlib import Path

import pytest

from worker.cli.app import app
from worker.cli.config import PREFIX, ConfigSource


@pytest.fixture
def options(cli, monkeypatch):
    """The arguments that a command would be called with."""

    def parse(line, toml=""):
        Path("gd.toml").write_text(toml, "utf-8")
        monkeypatch.setattr(app, "config", ConfigSource(app, Path("gd.toml")))
        return app.parse_args(line.split())[1].arguments

    return parse


def test_the_command_line_beats_variables_which_beat_the_table_which_beats_the_top(
    options, monkeypatch
):
    toml = "max-risk = 0.1\nconfidence = 0.1\nseed = 1\ndecision-lines = 1\n"
    toml += "[learn]\nmax-risk = 0.2\nconfidence = 0.2\nseed = 2\n"
    monkeypatch.setenv(f"{PREFIX}MAX_RISK", "0.3")
    monkeypatch.setenv(f"{PREFIX}CONFIDENCE", "30%")
    given = options("learn h --max-risk 0.4", toml)
    names = "max_risk", "confidence", "seed", "decision_lines"
    assert [given[name] for name in names] == [0.4, 0.3, 2, 1]


def test_one_file_serves_every_command(options):
    toml = '\ufeffMax_Risk = "2.9%"\noutcome_window = "60d"\nbroker = "kafka:9092"\n'
    assert options("learn h", toml)["max_risk"] == 0.029
    assert options("replay h", toml)["monitor"].outcome_window == timedelta(days=60)


def test_an_option_may_share_its_name_with_a_command(options):
    assert options("decide h", 'params = "p.json"')["params"] == [Path("p.json")]


@pytest.mark.parametrize(
    ("line", "toml"),
    [
        ("--columns case_id=a,n=b", ""),
        ("--columns case_id=a --columns n=b", ""),
        ("", 'columns = "case_id=a, n=b"'),
        ("", '[columns]\ncase_id = "a"\nn = "b"'),
        ("", '[learn.columns]\ncase_id = "a"\nn = "b"'),
    ],
)
def test_every_way_to_map_columns(options, line, toml):
    given = options(f"learn {line} h --max-risk 0.1", toml)
    assert given["columns"] == {"case_id": "a", "n": "b"}


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('max-evidance-age = "1m"', "Did you mean 'max-evidence-age'?"),
        ('[run]\nmax-evidance-age = "1m"', "`run` does not have the option 'max-evidance-age'"),
        ("[simulate]\nmax-risk = 0.1", "`simulate` does not have the option 'max-risk'"),
        ("[lern]\nseed = 1", "no command has the option 'lern'"),
        ("max-risk = 0.1\nmax_risk = 0.5", "sets max-risk twice"),
        ("max-risk = 5%", "gd.toml is not valid TOML"),
        ('seed = "many"', "gd.toml"),
    ],
)
def test_a_mistake_in_the_file_is_refused(cli, monkeypatch, toml, message):
    Path("gd.toml").write_text(toml)
    by_option = cli("simulate --cases 1 -o h.csv --config gd.toml")
    monkeypatch.setenv(f"{PREFIX}CONFIG", "gd.toml")
    assert cli("simulate --cases 1 -o h.csv") == by_option
    assert by_option.status == 1
    assert message in by_option.err
    assert not Path("h.csv").exists()


def test_a_missing_file_is_refused(cli):
    assert "Cannot read absent.toml" in cli("--config absent.toml explain p").err


@pytest.mark.parametrize(
    "name",
    [
        "GROUNDED_DECISION_MAX_EVIDANCE_AGE",
        "GROUNDED_DECISON_MAX_EVIDENCE_AGE",
        "GROUNDED_DECISION_RUN_MAX_EVIDENCE_AGE",
        "grounded_decision_max_evidence_age",
    ],
)
def test_a_misspelt_variable_is_refused(cli, monkeypatch, name):
    monkeypatch.setenv(name, "1m")
    status, _, err = cli("simulate --cases 1 -o h.csv")
    assert status == 1
    assert f"Did you mean {PREFIX}MAX_EVIDENCE_AGE?" in err


def test_other_variables_do_not_stop_a_command(cli, monkeypatch):
    for name in ("BROKER", "SERVICE_HOST", "PORT_6066_TCP_ADDR", "TEST_BROKER", "ZZZ"):
        monkeypatch.setenv(PREFIX + name, "x")
    status, _, err = cli("simulate --cases 1 -o h.csv")
    assert (status, err) == (0, f"Warning: {PREFIX}ZZZ is not an option of any command.\n")


def test_what_kubernetes_injects_is_not_taken_for_an_option(options, monkeypatch):
    monkeypatch.setenv(f"{PREFIX}PORT_6066_TCP_PORT", "1")
    assert "port" not in options("run --broker kafka:9092 --outcome-window 1d")
