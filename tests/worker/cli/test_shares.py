from pathlib import Path

import pytest
from cyclopts import App, CycloptsError

from worker.cli.config import PREFIX, ConfigSource
from worker.cli.options import MaxRisk, Share

BY_ACTION = {"allow": 0.001, "decline": 0.2}


@pytest.fixture
def parse(cli):
    app = App()

    @app.command
    def command(*, max_risk: MaxRisk | None = None, share: Share = 0.5):
        pass

    def parse(*words, toml=""):
        Path("gd.toml").write_text(toml, "utf-8")
        app.config = ConfigSource(app, Path("gd.toml"))
        bound = app.parse_args(["command", *words], exit_on_error=False, print_error=False)[1]
        return next(iter(bound.arguments.values()))

    return parse


@pytest.mark.parametrize("text", ["0.029", "2.9%", " 2.9 % ", "290bp", "290 bps", "290BP", "29e-3"])
def test_every_spelling_of_a_share_is_the_same_float(parse, monkeypatch, text):
    assert parse("--share", text) == parse("--max-risk", text) == 0.029
    assert parse(toml=f'max-risk = "{text}"') == 0.029
    monkeypatch.setenv(f"{PREFIX}MAX_RISK", text)
    assert parse() == 0.029


def test_every_way_to_give_each_action_a_target(parse, monkeypatch):
    assert parse("--max-risk", "allow=0.1%,decline=20%") == BY_ACTION
    assert parse("--max-risk", "allow=10bp", "--max-risk", "decline=0.2") == BY_ACTION
    assert parse(toml='max-risk = "allow = 10 bp, decline = 20%"') == BY_ACTION
    assert parse(toml='[max-risk]\nallow = "10 bp"\ndecline = 0.2') == BY_ACTION
    assert parse(toml='[command]\nmax-risk = {allow = 0.001, decline = "20%"}') == BY_ACTION
    monkeypatch.setenv(f"{PREFIX}MAX_RISK", "allow=10 bp, decline=20%")
    assert parse(toml="max-risk = 0.5") == BY_ACTION
    assert parse("--max-risk", "allow=1%") == {"allow": 0.01}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("5", "such as 0.05, 5% or 10bp"),
        ("10000bp", "below 1"),
        ("nan%", "below 1"),
        ("bp", "below 1"),
        ("0,1%", "such as 0.05"),
        ("1e-9bp", "smallest share is 0.0000001%"),
        ("allow=0,1%", "For 'allow'"),
        ("allow=1%,5%", "one for each action"),
        ("=1%", "one for each action"),
        ("allow=", "For 'allow'"),
        ("allow=1%,allow=2%", "'allow' is given two targets"),
        ("1=1%,1.0=2%", "'1' is given two targets"),
    ],
)
def test_a_bad_target_is_refused(parse, text, message):
    with pytest.raises(CycloptsError) as refusal:
        parse("--max-risk", text)
    assert message in str(refusal.value)
