"""The report on one run of the learner."""

from functools import partial

import numpy as np

from grounded_decision.cases.table import Bools, Cases
from grounded_decision.explain import certificate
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
from grounded_decision.wording import exact_percent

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


def learning_report(run: PolicyRun, cases: Cases, source: str) -> str:
    """One HTML page. `cases` are those learned from, and `source` names their file."""
    policy, gate = run.policy, Gate(run.policy)
    acts = gate.reasons(cases) == 0
    certified = sum(learned.certified for learned in policy.segments.values())
    assumptions = " ".join(certificate.assumptions(policy))
    blocks = [
        banner("good" if policy.certified else "bad", certificate.headline(policy), assumptions),
        tiles(
            (f"{acts.mean():.1%}", "of this history would be acted on"),
            (exact_percent(policy.target.max_risk), "highest error rate allowed"),
            (exact_percent(policy.target.confidence), "confidence"),
            (f"{len(cases):,}", "cases in the history"),
            *[(f"{certified} of {len(run.runs)}", "segments certified")] * bool(policy.segment_by),
        ),
    ]
    general = [*certificate.unknown_segments(policy), *certificate.small_print(policy)]
    if policy.segment_by is None:
        learned = policy.segments[""]
        facts = bullets([*certificate.facts(learned), *general])
        blocks += _warnings(learned)
        blocks.append(section("What it does", _rule(learned, gate, cases)))
        blocks.append(section("How it was tested", _charts(run.runs[""]), facts))
    else:
        segments, rows, sections = gate.segments(cases), [], []
        for index, (name, learned) in enumerate(policy.segments.items()):
            rows.append(_summary(name, learned, acts[segments == index]))
            rule = _rule(learned, gate, cases.take(segments == index))
            tests = _charts(run.runs[name]), bullets(certificate.facts(learned))
            title = certificate.segment_title(name, learned)
            sections.append(section(title, *_warnings(learned), rule, *tests))
        header = (policy.segment_by, "Result", "Cases", "Acted on", "Test errors (optimistic)")
        overview = table(header, rows, text_columns=2)
        blocks += [section("Segments", overview, bullets(general)), *sections]
    return page("Certificate report", f"{source} · {policy.fingerprint}", *blocks)


def _warnings(learned: LearnedParameters) -> list[Html]:
    texts = certificate.warnings(learned)
    return (
        [banner("caution", "Warning" if len(texts) == 1 else "Warnings", *texts)] if texts else []
    )


def _rule(learned: LearnedParameters, gate: Gate, cases: Cases) -> Html:
    rule = [element("h3", "No case is acted on")]
    if learned.certified:
        rule = [element("h3", certificate.RULE), bullets(certificate.conditions(learned))]
    return side_by_side(element("div", *rule), _holds(gate, cases))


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
