from dataclasses import replace
from functools import partial
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.figure import Figure

from grounded_decision.cases.table import Categories
from grounded_decision.explain.certificate import share_of_cases
from grounded_decision.explain.reports.charts import chart
from grounded_decision.explain.reports.learning import learning_report
from grounded_decision.explain.reports.learning_charts import draw_tests, draw_trade_off
from grounded_decision.gate import Gate
from grounded_decision.learn import RiskTarget
from grounded_decision.learn.recipe import WIDE
from grounded_decision.learn.segments import learn_policy, policy_run
from grounded_decision.simulate import simulate
from tests.support.ordinary import STEADY

HISTORY = simulate(3000)
MARKUP = "<script>alert(1)</script> $\\oops$ &amp;"


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def drawn(draw, run):
    axes = Figure().add_subplot()
    draw(run, axes)
    return {line.get_label().split()[0]: line.get_xydata() for line in axes.lines}


@pytest.mark.parametrize(("cases", "max_risk"), [(3000, 0.03), (3000, 0.002), (3, 0.05)])
def test_the_page_has_the_whole_certificate_and_needs_no_network(cases, max_risk):
    history = HISTORY.take(slice(cases))
    run = policy_run(history, RiskTarget(max_risk))
    page = Page(learning_report(run, history.cases, "h.csv", partial(policy_run, history)))
    for line in run.policy.explain():
        assert line.strip().removeprefix("- ").removeprefix("Warning: ") in page.text
    for reason, count in Gate(run.policy).held_by_reason(history.cases).items():
        assert reason in page.text
        assert share_of_cases(count / cases) in page.text
    assert "svg" in page.tags
    assert all(link.startswith(("#", "data:")) for link in page.links)


def test_the_page_gives_the_dates_and_what_other_targets_would_hold():
    history = STEADY.draw(0)
    run = policy_run(history, RiskTarget(0.05))
    page = Page(learning_report(run, history.cases, "h.csv", partial(policy_run, history)))
    assert "h.csv · 2024-10-04 to 2024-11-28" in page.text
    for risk in (0.01, 0.02, 0.05, 0.1, 0.2):
        held = np.count_nonzero(
            Gate(learn_policy(history, RiskTarget(risk))).reasons(history.cases)
        )
        status = "certified above" if risk == 0.05 else "not certified"
        assert f"{risk:.0%}{status}{share_of_cases(held / 20_000)}{held / 56:.0f}" in page.text


def test_every_segment_is_shown_and_its_name_stays_text():
    names = Categories.of([MARKUP] * 2000 + [""] * 990 + ["thin"] * 10)
    history = replace(HISTORY, cases=replace(HISTORY.cases, fields={"<b>": names}))
    run = policy_run(history, RiskTarget(0.05), segment_by="<b>")
    page = Page(learning_report(run, history.cases, MARKUP, lambda target: run))
    assert "script" not in page.tags
    assert "2 of 3segments certified" in page.text
    for title in ("with no value: certified", f"{MARKUP!r}: certified", "'thin': not certified"):
        assert f"Segment {title}" in page.text


def test_only_the_largest_segments_have_charts(monkeypatch):
    monkeypatch.setattr("grounded_decision.explain.reports.learning.MOST_CHARTED_SEGMENTS", 1)
    names = Categories.of(["a"] * 1000 + ["b"] * 2000)
    history = replace(HISTORY, cases=replace(HISTORY.cases, fields={"shop": names}))
    run = policy_run(history, RiskTarget(0.05), segment_by="shop")
    text = Page(learning_report(run, history.cases, "", lambda target: run)).text
    assert text.count("Act rate against") == 1
    assert text.index("Segment 'a'") < text.index("Segment 'b'") < text.index("Act rate against")


def test_text_in_a_chart_stays_text():
    page = Page(chart("", "", lambda axes: axes.set_xlabel(MARKUP + " \u65e5")))
    assert "script" not in page.tags
    assert MARKUP in page.text


@pytest.mark.parametrize("procedure", ["fixed_sequence", "holm", "bonferroni"])
def test_the_charts_show_the_runs_own_numbers(procedure):
    run = policy_run(HISTORY, RiskTarget(0.05), recipe=replace(WIDE, procedure=procedure)).runs[""]
    chosen, tests = run.candidates[run.chosen], drawn(draw_tests, run)
    levels = 10 ** tests["level"][:, 1]
    assert levels[0] == pytest.approx(run.candidates.tests.levels[0])
    assert 10 ** tests["chosen"][0, 1] == pytest.approx(chosen.p_value)
    assert (10 ** tests["passed"][:, 1] <= levels.max()).all()
    assert (10 ** tests["failed"][:, 1] > levels.min()).all()
    expected = [[chosen.acts / run.learned.risk_split.cases, chosen.errors / chosen.acts]]
    assert np.array_equal(drawn(draw_trade_off, run)["chosen"], expected)
