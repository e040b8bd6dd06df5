"""The report on one run of the learner."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from grounded_decision.cases.table import Bools, Cases
from grounded_decision.errors import UserError
from grounded_decision.explain import certificate
from grounded_decision.explain.certificate import share_of_cases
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
from grounded_decision.policy.policy import Policy
from grounded_decision.policy.target import RiskTarget
from grounded_decision.reasons import Reason
from grounded_decision.wording import exact_percent, moment, percent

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


def learning_report(
    run: PolicyRun, cases: Cases, source: str, learn: Callable[[RiskTarget], PolicyRun]
) -> str:
    """One HTML page on `cases`, from the file `source`. `learn` repeats the run for a target."""
    policy, gate = run.policy, Gate(run.policy)
    acts = gate.reasons(cases) == 0
    certified = sum(learned.certified for learned in policy.segments.values())
    assumptions = " ".join(certificate.assumptions(policy))
    blocks = [
        banner("good" if policy.certified else "bad", certificate.headline(policy), assumptions),
        tiles(
            (share_of_cases(acts.mean()), "of this history would be acted on"),
            (exact_percent(policy.target.max_risk), "highest error rate allowed"),
            (exact_percent(policy.target.confidence), "confidence"),
            (f"{len(cases):,}", "cases in the history"),
            *[(f"{certified} of {len(run.runs)}", "segments certified")] * bool(policy.segment_by),
        ),
    ]
    periods = [learned.period for learned in policy.segments.values() if learned.period]
    first_ms = min((period.first_ms for period in periods), default=0)
    last_ms = max((period.last_ms for period in periods), default=0)
    dates = f" · {moment(first_ms)[:10]} to {moment(last_ms)[:10]}" if periods else ""
    targets = _other_targets(policy, cases, learn, days=(last_ms - first_ms) / 86_400_000)
    general = [*certificate.unknown_segments(policy), *certificate.small_print(policy)]
    if policy.segment_by is None:
        learned = policy.segments[""]
        facts = bullets([*certificate.facts(learned), *general])
        blocks += _warnings(learned)
        blocks.append(section("What it does", _rule(learned, gate, cases)))
        blocks.append(targets)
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
        blocks += [section("Segments", overview, bullets(general)), targets, *sections]
    return page("Certificate report", f"{source}{dates} · {policy.fingerprint}", *blocks)


def _other_targets(
    policy: Policy, cases: Cases, learn: Callable[[RiskTarget], PolicyRun], days: float
) -> Html:
    own = policy.target.max_risk
    decade = math.floor(math.log10(own))
    steps = [float(f"{m}e{power}") for power in range(decade - 1, decade + 2) for m in (1, 2, 5)]
    nearby = [*[s for s in steps if s < own][-2:], own, *[s for s in steps if s > own][:2]]
    rows = []
    for risk in nearby:
        # Not every round number is a target that can be learned for.
        with suppress(UserError):
            other = policy if risk == own else learn(replace(policy.target, max_risk=risk)).policy
            held = int(np.count_nonzero(Gate(other).reasons(cases)))
            status = "certified above" if risk == own and policy.certified else "not certified"
            share = held / len(cases)
            daily = [f"{held / days:,.0f}"] if days >= 1 else []
            rows.append((exact_percent(risk), status, bar(share), share_of_cases(share), *daily))
    header = ("Target", "", "", "Held", *["Held a day"] * (days >= 1))
    return section(
        "What other targets would hold",
        paragraph(
            "Use this to pick a target that your reviewers can staff. The other rows are not "
            "certified: each is one more look at the same history, with its own chance of being "
            "wrong. Learn once for the target that you pick, from newer cases if you have them."
        ),
        table(header, rows, text_columns=3),
    )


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
        return name, meaning, bar(count / len(cases)), share_of_cases(count / len(cases))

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
        share_of_cases(acts.mean()),
        f"{tested.errors:,} of {trials:,} ({percent(tested.errors / trials)})"
        if tested.acts
        else "",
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
        "acts most, unless errors rose, so its own rate here is optimistic.",
        partial(learning_charts.draw_trade_off, run),
    )
    return side_by_side(tests, trade_off)
