import html
from dataclasses import replace
from pathlib import Path

import pytest

from grounded_decision.cases.table import UNKNOWN, strings
from grounded_decision.history import write_history
from grounded_decision.learn import RiskTarget
from grounded_decision.learn.segments import learn_policy
from grounded_decision.policy.policy import Policy
from grounded_decision.simulate import simulate
from tests.support.ordinary import DOUBLES, spot_checked


@pytest.fixture(autouse=True)
def history(cli):
    assert cli("simulate --cases 3000 --seed 4 -o h.csv").status == 0


@pytest.mark.parametrize("name", ["h.jsonl", "h.jsonl.gz", "h.csv", "h.parquet"])
def test_every_format_gives_the_librarys_params(cli, name):
    cli("simulate --cases 3000 --seed 4 -o", name)
    learned = cli(f"learn {name} --max-risk 5%")
    assert learned.status == 0
    expected = learn_policy(simulate(3000, seed=4), RiskTarget(0.05))
    assert Path("params.json").read_bytes() == expected.to_json()
    assert learned.out == cli("explain params.json").out == "\n".join([*expected.explain(), ""])


def test_a_spreadsheets_file_with_its_own_names_and_repeats_gives_the_same_params(cli):
    header, *rows = Path("h.csv").read_text().replace(",", ";").replace(".", ",").splitlines()
    header = header.replace("label_score", "Risk").replace("_", " ").upper()
    rows = [row.replace("true", "TRUE").replace("false", "no") for row in rows]
    Path("saved.csv").write_text("\r\n".join([header, *rows, "", *rows[:500]]), "utf-8-sig")
    cli("learn h.csv --max-risk 0.05 -o clean.json")
    cli("learn saved.csv --max-risk 0.05 --columns label_score=risk")
    assert Path("params.json").read_bytes() == Path("clean.json").read_bytes()


def test_the_options_reach_the_learner(cli):
    status, _, _ = cli(
        "learn h.csv --max-risk 0.1 --confidence 0.9 --seed 7 --recipe classic --procedure holm "
        "--measure false_act_rate --segment-by country --cluster-by ring --decision-lines 2"
    )
    policy = Policy.load("params.json")
    learned = policy.segments["US"]
    assert (status, policy.segment_by, policy.cluster_by) == (0, "country", "ring")
    assert policy.target == RiskTarget(0.1, 0.9, "false_act_rate")
    assert (learned.seed, learned.recipe, learned.procedure) == (7, "classic", "holm")
    assert len(learned.grid.decision_lines) == 3


def test_a_run_that_certifies_nothing_exits_2_and_says_why(cli):
    status, out, _ = cli("learn h.csv --max-risk 0.0001 --report r.html")
    assert status == 2
    assert "Too little history" in out
    assert "Too little history" in Path("r.html").read_text("utf-8")
    assert not Policy.load("params.json").certified
    assert cli("learn h.csv --max-risk 0.05").status == 0
    assert Policy.load("params.json").certified


@pytest.mark.parametrize("newer", [False, True])
def test_a_run_that_certifies_nothing_never_replaces_certified_params(cli, newer):
    cli("learn h.csv --max-risk 0.05")
    if newer:
        Path("params.json").write_text('{"format_version": 99}')
    before = Path("params.json").read_bytes()
    status, _, err = cli("learn h.csv --max-risk 0.0001")
    assert (status, Path("params.json").read_bytes()) == (2, before)
    assert "params.json is unchanged" in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o ./h.csv", "would replace the history"),
        ("--report params.json", "would replace the params"),
        ("--report absent/r.html", "no folder absent"),
        ("--segment-by region", "no column 'region'"),
        ("--segment-by case_id", "at most 64 segments"),
    ],
)
def test_a_refused_run_writes_nothing(cli, options, message):
    before = Path("h.csv").read_bytes()
    status, _, err = cli(f"learn h.csv --max-risk 0.05 {options}")
    assert status == 1
    assert message in err
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"h.csv": before}


def test_spot_checks_and_the_times_reach_the_learner(cli):
    history = spot_checked(replace(DOUBLES, cases=40_000).draw(0))
    ids = strings([f"case-{number}" for number in range(len(history))])
    write_history(replace(history, cases=replace(history.cases, case_ids=ids)), Path("s.parquet"))
    assert cli("learn s.parquet --max-risk 5%").status == 2
    status, out, _ = cli("learn s.parquet --max-risk 5% --missing-at-random")
    assert status == 0
    assert "which have no outcome" in out and "rests on the stretch since" in out


def test_long_work_shows_progress(cli, monkeypatch):
    monkeypatch.setattr("worker.cli.terminal._LOG_EVERY_S", 0)
    assert "Reading h.csv: 3,000 cases" in cli("learn h.csv --max-risk 0.05").err


def test_damaged_params_are_refused_by_name(cli):
    cli("learn h.csv --max-risk 0.05")
    Path("params.json").write_bytes(Path("params.json").read_bytes()[:200])
    status, _, err = cli("explain params.json")
    assert status == 1
    assert "params.json is not a usable params file" in err


@pytest.mark.parametrize("name", ["gaps.csv", "gaps.jsonl", "gaps.parquet"])
def test_blank_outcomes_count_as_wrong_as_in_the_library(cli, name):
    history = simulate(3000, seed=4)
    history.action_was_correct[:30], history.was_acted_on[:30] = UNKNOWN, [0] * 20 + [1] * 10
    write_history(history, Path(name))
    status, out, _ = cli(f"learn {name} --max-risk 5%")
    assert status == 0
    assert "30 of 3,000 cases have no outcome and count as wrong. 20 of them were held" in out
    assert "If the others are recent and still open, cut the history" in out
    learned = Policy.load("params.json")
    assert learned.to_json() == learn_policy(history, RiskTarget(0.05)).to_json()
    history.action_was_correct[:30] = 0
    as_wrong = learn_policy(history, RiskTarget(0.05))
    assert learned.segments[""].risk_split == as_wrong.segments[""].risk_split


@pytest.mark.parametrize("name", ["h.csv", "h.jsonl"])
def test_an_outcome_column_that_is_mistyped_or_all_blank_is_refused(cli, name):
    history = simulate(100)
    write_history(history, Path(name))
    Path(name).write_text(Path(name).read_text().replace("was_correct", "was_corect"))
    status, _, err = cli(f"learn {name} --max-risk 5%")
    assert status == 1
    assert "--columns action_was_correct=action_was_corect" in err
    history.action_was_correct[:] = UNKNOWN
    write_history(history, Path(name))
    status, _, err = cli(f"learn {name} --max-risk 5%")
    assert status == 1
    assert "--columns action_was_correct=" in err


@pytest.mark.parametrize(
    "options",
    [
        "--segment-by action_was_correct",
        "--cluster-by ActionWasCorrect",
        "--segment-by was_acted_on",
        "--cluster-by outcome_at",
        "--segment-by good --columns good=action_was_correct",
        "--segment-by country --columns was_acted_on=country",
        "--segment-by proposed_action --columns proposed_action=action_was_correct",
    ],
)
def test_what_is_learned_after_a_decision_cannot_be_part_of_it(cli, options):
    status, _, err = cli(f"learn h.csv --max-risk 5% {options}")
    assert status == 1
    assert "is not known when a case is decided" in err


def test_a_promise_in_money_for_each_action_and_one_model(cli):
    header, *rows = Path("h.csv").read_text().splitlines()
    rows = [f"{row},{'2.0' if place < 2500 else '1'}" for place, row in enumerate(rows)]
    Path("h.csv").write_text("\n".join([f"{header},model", *rows]))
    options = "--max-risk allow=500bp,block=60% --weight-by amount --weight-cap 300 --model 2"
    status, out, _ = cli(f"learn h.csv {options} --report r.html")
    targets = {"allow": RiskTarget(0.05), "block": RiskTarget(0.6)}
    history = simulate(3000, seed=4).take(slice(2500))
    expected = learn_policy(history, targets, weight_by="amount", weight_cap=300, model="2")
    assert (status, Path("params.json").read_bytes()) == (0, expected.to_json())
    page = html.unescape(Path("r.html").read_text())
    for text in (
        "Certified for model '2'",
        "at most 5% of the 'amount' of automatic 'allow' actions",
        "at most 60% of the 'amount' of automatic 'block' actions",
        "'amount' is above 300 (as given) is held",
        "Left out: 500 of 3,000 cases",
    ):
        assert text in out
        assert text in page
    assert "Heavier than the cap" in page
    assert "block=50%" in page


def test_rows_with_no_usable_weight_are_counted_and_other_faults_still_refused(cli):
    header, *rows = (line.split(",") for line in Path("h.csv").read_text().splitlines())

    def learn(**changes):
        for name, (row, value) in changes.items():
            rows[row][header.index(name)] = value
        Path("h.csv").write_text("\n".join(map(",".join, [header, *rows])))
        return cli("learn h.csv --max-risk 5% --weight-by amount")

    learn(amount=(3, "-12.50"))
    status, out, _ = learn(amount=(7, ""))
    assert status == 0
    assert "2 of 3,000 cases have a negative 'amount' or none" in out
    status, _, err = learn(support=(20, "7"))
    assert status == 1
    assert "line 22: support is '7'" in err


def test_models_that_are_pooled_get_a_warning_and_a_faulty_column_of_them_stops_nothing(cli):
    header, *rows = Path("h.csv").read_text().splitlines()

    def learn(models, options=""):
        cells = (f"{row},{models[at % len(models)]}" for at, row in enumerate(rows))
        Path("m.csv").write_text("\n".join([f"{header},model", *cells]))
        learned = cli(f"learn m.csv --max-risk 10% {options}")
        assert learned.status == 0
        return learned.out

    assert "Warning: The history mixes the models 'v1', 'v2'" in learn(["v1", "v2"])
    assert "mixes" not in learn(["v1", "v2"], "--model v1")
    assert "mixes" not in learn(["v1", "v2"], "--segment-by model")
    assert learn(["v1", ""]) == learn(["v1", "v" * 2000]) == cli("learn h.csv --max-risk 10%").out


def test_a_column_named_model_that_holds_the_score_names_no_models(cli):
    Path("m.csv").write_text(Path("h.csv").read_text().replace("label_score", "Model"))
    learned = cli("learn m.csv --max-risk 10% --columns label_score=Model")
    assert (learned.status, learned.out) == (0, cli("learn h.csv --max-risk 10%").out)
