"""The report on one run of the learner."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from grounded_decision.cases.table import Bools, Cases
from grounded_decision.explain.certificate import percent
from grounded_decision.explain.reports import learning_charts
from grounded_decision.explain.reports.charts import chart
from grounded_decision.explain.reports.page import (
    Html,
    banner,
    bar,
    bullets,
    element,
    page,
    paragraph,
    section,
    side_by_side,
    table,
    tiles,
)
from grounded_decision.gate import Gate
from grounded_decision.learn.run import LearningRun
from grounded_decision.learn.segments import PolicyRun
from grounded_decision.policy.params import LearnedParameters
from grounded_decision.reasons import Reason

_MEANINGS = {
    Reason.UNUSUAL_CASE: "The score is too doubtful",
    Reason.WEAK_EVIDENCE: "The graph says too little",
    Reason.KNIFE_EDGE: "Too near the decision line",
    Reason.LOW_SUPPORT: "Too few neighbours agree",
    Reason.INVALID_EVIDENCE: "A value is out of range",
    Reason.UNKNOWN_ACTION: "The action was never seen",
    Reason.NO_CERTIFICATE: "Nothing was certified",
    Reason.UNCERTIFIED_SEGMENT: "The segment was not certified",
}
_WARNING = "Warning: "
# These stand beside the claim, since it is false without them.
_ASSUMPTIONS = ("The certificate assumes", "It bounds an average", "The rate is per cluster")


@dataclass
class _Statement:
    """A line of `Policy.explain`, with the lines indented below it."""

    text: str
    details: list["_Statement"] = field(default_factory=list)


def learning_report(run: PolicyRun, cases: Cases, source: str) -> str:
    """One HTML page. `cases` are those learned from, and `source` names their file."""
    policy, gate = run.policy, Gate(run.policy)
    headline, *statements = _outline(policy.explain())
    assumptions = " ".join(each.text for each in statements if each.text.startswith(_ASSUMPTIONS))
    statements = [each for each in statements if not each.text.startswith(_ASSUMPTIONS)]
    acts = gate.reasons(cases) == 0
    certified = sum(learned.certified for learned in policy.segments.values())
    blocks = [
        banner("good" if policy.certified else "bad", headline.text, assumptions),
        tiles(
            (f"{acts.mean():.1%}", "of this history would be acted on"),
            (percent(policy.target.max_risk), "highest error rate allowed"),
            (percent(policy.target.confidence), "confidence"),
            (f"{len(cases):,}", "cases in the history"),
            *[(f"{certified} of {len(run.runs)}", "segments certified")] * bool(policy.segment_by),
        ),
    ]
    if policy.segment_by is None:
        blocks += _warnings(statements)
        blocks.append(section("What it does", _rule(statements, gate, cases)))
        blocks.append(section("How it was tested", _charts(run.runs[""]), _facts(statements)))
    else:
        segments = gate.segments(cases)
        rows = [
            _summary(name, learned, acts[segments == index])
            for index, (name, learned) in enumerate(policy.segments.items())
        ]
        header = (policy.segment_by, "Result", "Cases", "Acted on", "Test errors (optimistic)")
        general = [statement for statement in statements if not statement.details]
        blocks.append(section("Segments", table(header, rows, text_columns=2), _listing(general)))
        own = [statement for statement in statements if statement.details]
        for index, (statement, tests) in enumerate(zip(own, run.runs.values(), strict=True)):
            details = statement.details
            rule = _rule(details, gate, cases.take(segments == index))
            content = *_warnings(details), rule, _charts(tests), _facts(details)
            blocks.append(section(statement.text.rstrip("."), *content))
    return page("Certificate report", f"{source} · {policy.fingerprint}", *blocks)


def _outline(lines: list[str]) -> list[_Statement]:
    top: list[_Statement] = []
    for line in lines:
        siblings = top
        for _ in range((len(line) - len(line.lstrip(" "))) // 2):
            siblings = siblings[-1].details
        siblings.append(_Statement(line.strip().removeprefix("- ")))
    return top


def _listing(statements: list[_Statement]) -> Html:
    return bullets(each.text for each in statements)


def _warnings(statements: list[_Statement]) -> list[Html]:
    texts = [each.text for each in statements if each.text.startswith(_WARNING)]
    title = "Warning" if len(texts) == 1 else "Warnings"
    return [banner("caution", title, *(t.removeprefix(_WARNING) for t in texts))] if texts else []


def _rule(statements: list[_Statement], gate: Gate, cases: Cases) -> Html:
    rules = [
        (element("h3", each.text), _listing(each.details)) for each in statements if each.details
    ]
    rule = rules[0] if rules else (element("h3", "No case is acted on"),)
    return side_by_side(element("div", *rule), _holds(gate, cases))


def _facts(statements: list[_Statement]) -> Html:
    return _listing([s for s in statements if not s.details and not s.text.startswith(_WARNING)])


def _holds(gate: Gate, cases: Cases) -> Html:
    def row(name: str, meaning: str, count: int) -> tuple[str, ...]:
        return name, meaning, bar(count / len(cases)), f"{count / len(cases):.1%}"

    held = sorted(gate.held_by_reason(cases).items(), key=lambda item: -item[1])
    rows = [row(reason, _MEANINGS[reason], count) for reason, count in held]
    rows.append(
        row("any reason", "A case can have several", int(np.count_nonzero(gate.reasons(cases))))
    )
    return element(
        "div",
        element("h3", "The share of this history that would be held"),
        table(("Reason", "Meaning", "", "Held"), rows, text_columns=3),
    )


def _summary(name: str, learned: LearnedParameters, acts: Bools) -> tuple[str, ...]:
    tested = learned.risk_split
    trials = tested.cases if learned.target.counts_holds else tested.acts
    return (
        name or "(no value)",
        "certified" if learned.certified else "not certified, all held",
        f"{len(acts):,}",
        f"{acts.mean():.1%}",
        f"{tested.errors:,} of {trials:,} ({tested.errors / trials:.1%})" if tested.acts else "",
    )


def _charts(run: LearningRun) -> Html:
    if not len(run.candidates.tests.indices):
        tests = paragraph(
            "No setting was tested: none was expected to act on enough cases to pass."
        )
    else:
        tests = chart(
            "The tests, in order",
            "Each point is a setting. It passes if its p-value, the chance of so few errors at the "
            "highest rate allowed, is on or below the line.",
            partial(learning_charts.draw_tests, run),
        )
    trade_off = chart(
        "Act rate against error rate",
        "Each point is a setting, counted on the test cases. The choice is the certified one that "
        "acts most, so its own rate here is optimistic.",
        partial(learning_charts.draw_trade_off, run),
    )
    return side_by_side(tests, trade_off)
