"""The report on one run of the learner."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from grounded_decision.cases.schema import MODEL
from grounded_decision.cases.table import Bools, Cases, Categories
from grounded_decision.errors import UserError
from grounded_decision.explain import certificate
from grounded_decision.explain.certificate import share_of_cases
from grounded_decision.explain.reports import learning_charts
from grounded_decision.explain.reports.charts import MOST_CHARTED_SEGMENTS, chart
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
from grounded_decision.learn.division import Targets
from grounded_decision.learn.run import LearningRun
from grounded_decision.learn.segments import PolicyRun
from grounded_decision.policy.params import LearnedParameters
from grounded_decision.policy.policy import Policy
from grounded_decision.reasons import Reason
from grounded_decision.wording import MOST_NAMES_SHOWN, amount, exact_percent, moment, percent

# Each costs four more runs of the learner.
_MOST_ACTIONS_VARIED = 3
_MEANINGS = {
    Reason.UNUSUAL_CASE: "The score is too doubtful",
    Reason.WEAK_EVIDENCE: "The graph says too little",
    Reason.KNIFE_EDGE: "Too near the decision line",
    Reason.LOW_SUPPORT: "Too few neighbours agree",
    Reason.OVER_WEIGHT_CAP: "Heavier than the cap",
    Reason.UNKNOWN_SEGMENT: "The action has no target",
    Reason.INVALID_EVIDENCE: "A value is out of range",
    Reason.UNKNOWN_ACTION: "The action was never seen",
    Reason.NO_CERTIFICATE: "Nothing was certified",
    Reason.UNCERTIFIED_SEGMENT: "The segment was not certified",
}


def learning_report(
    run: PolicyRun, cases: Cases, source: str, learn: Callable[[Targets], PolicyRun]
) -> str:
    """One HTML page on `cases`, from the file `source`. `learn` repeats the run for a target."""
    policy, gate = run.policy, Gate(run.policy)
    if policy.model:  # A history need not name its one model.
        own = Categories((policy.model,), np.zeros(len(cases), np.int32))
        cases = replace(cases, fields={**cases.fields, MODEL: own})
    by_action = certificate.targets_by_action(policy)
    rate = f"share of {policy.weight_by!r} in errors" if policy.weight_by else "error rate"
    allowed = [
        (
            exact_percent(target.max_risk),
            f"highest {rate} allowed" + f" for {action!r}" * bool(action),
        )
        for action, target in (by_action or {"": policy.target}).items()
    ]
    acts = gate.reasons(cases) == 0
    certified = sum(learned.certified for learned in policy.segments.values())
    assumptions = " ".join(certificate.assumptions(policy))
    blocks = [
        banner("good" if policy.certified else "bad", certificate.headline(policy), assumptions),
        tiles(
            (share_of_cases(acts.mean()), "of this history would be acted on"),
            *allowed[:MOST_NAMES_SHOWN],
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
    general = [*certificate.scope(policy), *run.notes, *certificate.small_print(policy)]
    if policy.segment_by is None:
        learned = policy.segments[""]
        facts = bullets([*certificate.facts(learned), *general])
        blocks += _warnings(learned)
        blocks.append(section("What it does", _rule(learned, gate, cases)))
        blocks.append(targets)
        blocks.append(section("How it was tested", _charts(run.runs[""]), facts))
    else:
        segments, rows, sections = gate.segments(cases), [], []
        sizes = {name: np.count_nonzero(segments == at) for at, name in enumerate(policy.segments)}
        charted = sorted(sizes, key=lambda name: -sizes[name])[:MOST_CHARTED_SEGMENTS]
        if len(charted) < len(sizes):
            general.append(f"The {len(charted)} segments with the most cases have charts.")
        for index, (name, learned) in enumerate(policy.segments.items()):
            rows.append(_summary(name, learned, acts[segments == index]))
            rule = _rule(learned, gate, cases.take(segments == index))
            charts = [_charts(run.runs[name])] if name in charted else []
            facts = bullets(certificate.facts(learned))
            title = certificate.segment_title(name, learned)
            sections.append(section(title, *_warnings(learned), rule, *charts, facts))
        header = (
            " / ".join(policy.divided_by),
            "Result",
            "Cases",
            "Acted on",
            "Test errors (optimistic)",
        )
        overview = table(header, rows, text_columns=2)
        blocks += [section("Segments", overview, bullets(general)), targets, *sections]
    return page("Certificate report", f"{source}{dates} · {policy.fingerprint}", *blocks)


def _other_targets(
    policy: Policy, cases: Cases, learn: Callable[[Targets], PolicyRun], days: float
) -> Html:
    by_action, rows = certificate.targets_by_action(policy), []

    def add(label: str, other: Policy) -> None:
        held = int(np.count_nonzero(Gate(other).reasons(cases)))
        status = "certified above" if other is policy and policy.certified else "not certified"
        share = held / len(cases)
        daily = [f"{held / days:,.0f}"] if days >= 1 else []
        rows.append((label, status, bar(share), share_of_cases(share), *daily))

    for action, own in list((by_action or {"": policy.target}).items())[:_MOST_ACTIONS_VARIED]:
        for risk in _nearby(own.max_risk):
            # Not every round number is a target that can be learned for.
            with suppress(UserError):
                target = replace(own, max_risk=risk)
                targets = by_action | {action: target} if action else target
                label = f"{action}=" * bool(action) + exact_percent(risk)
                add(label, policy if target == own else learn(targets).policy)
    header = ("Target", "", "", "Held", *["Held a day"] * (days >= 1))
    return section(
        "What other targets would hold",
        paragraph(
            "Use this to pick a target that your reviewers can staff. The other rows are not "
            "certified: each is one more look at the same history, with its own chance of being "
            "wrong. Learn once for the target that you pick, from newer cases if you have them."
            + " Each row changes one action's target, and counts all held cases."
            * bool(by_action)
        ),
        table(header, rows, text_columns=3),
    )


def _nearby(risk: float) -> list[float]:
    """With the two round targets on either side."""
    decade = math.floor(math.log10(risk))
    steps = [float(f"{m}e{power}") for power in range(decade - 1, decade + 2) for m in (1, 2, 5)]
    return [*[s for s in steps if s < risk][-2:], risk, *[s for s in steps if s > risk][:2]]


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
    trials: float = tested.cases if learned.target.counts_holds else tested.acts
    errors: float = tested.errors
    if learned.weights:
        errors, trials = learned.weights.risk_split[1], learned.weights.trials[0]
    rate = percent(errors / (trials or 1), learned.target.max_risk)
    return (
        name or "(no value)",
        "certified" if learned.certified else "not certified, all held",
        f"{len(acts):,}",
        share_of_cases(acts.mean()),
        f"{amount(errors)} of {amount(trials)} ({rate})" if tested.acts else "",
    )


def _charts(run: LearningRun) -> Html:
    if not len(run.candidates.tests.indices):
        tests = paragraph(
            "No setting was tested: none was expected to act on enough cases to pass."
        )
    else:
        tests = chart(
            "The tests, in order",
            "Each point is a setting. It passes if its p-value, which bounds the chance of so good "
            "a result at the highest rate allowed, is on or below the line.",
            partial(learning_charts.draw_tests, run),
        )
    trade_off = chart(
        "Act rate against error rate",
        "Each point is a setting, counted on the test cases. The choice is the certified one that "
        "acts most, unless errors rose, so its own rate here is optimistic.",
        partial(learning_charts.draw_trade_off, run),
    )
    return side_by_side(tests, trade_off)
