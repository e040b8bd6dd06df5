"""The learner, `decide` and the gate agree on every case."""

import math
from dataclasses import replace

import numpy as np
import pytest

from grounded_decision import EvidenceSnapshot, Reason, decide
from grounded_decision.cases.table import Categories
from grounded_decision.gate import Gate, invalid_evidence, log_sizes
from grounded_decision.learn import (
    HistoricalCase,
    ParameterGrid,
    Policy,
    RiskTarget,
    case_arrays,
    learn_parameters,
    learning_run,
    predicted_acts,
)
from grounded_decision.learn.historical import as_history
from grounded_decision.reasons import BIT, reasons_in

# Few distinct values, on and next to the grid's thresholds, so that most cases tie somewhere.
WINDOW = 0.5 / math.log(20)
VALUES = {
    "n": [None, 0, 1, 2, 20, 20, 20, 20.5, 70_000],
    "degree": [None, 0.0, 4.0, 8.0, 8.0, math.nextafter(8, 9), 30.0],
    "lambda_hat": [None, -0.5, 0.0, 0.5, 0.5, 1.0, 1.0],
    "p_hat": [None, 0.0, 0.25, WINDOW, math.nextafter(WINDOW, 1), 1.0],
    "p_threshold": [None, 0.0, 0.0, 0.25],
    "label_score": [0.0, -0.0, 0.1, 0.2, math.nextafter(0.2, 1), 0.5, 0.7, 1.0],
    "support": [None, 0.0, 0.5, math.nextafter(0.5, 0), 1.0],
}
INVALID = [math.nan, math.inf, -math.inf, -3.0]
GRID = ParameterGrid((1, -2, -1, 0), (0.5, 0), (None, 0.25), (0.25, 0, 0.5, 0.25, 1), (0, 0.5))
TARGET = RiskTarget(0.2)


def edge_cases(seed, count, actions=("allow", "block"), invalid=INVALID):
    rng = np.random.default_rng(seed)

    def pick(values):
        return values[rng.integers(len(values))]

    def evidence():
        return {k: pick(invalid if rng.random() < 0.01 else v) for k, v in VALUES.items()}

    return [
        HistoricalCase(EvidenceSnapshot(**evidence()), pick(actions), bool(rng.random() > 0.03))
        for _ in range(count)
    ]


def at(learned, settings, **changes):
    names = (
        *("reconstruction_margin", "operational_fk_prefactor", "decision_line"),
        *("conformal_alpha", "minimum_support"),
    )
    return replace(learned, **dict(zip(names, settings, strict=True)), **changes)


def gate_reasons(policy, cases):
    return [reasons_in(mask) for mask in Gate(policy).reasons(cases).tolist()]


@pytest.fixture(scope="module")
def learned():
    learned = learn_parameters(edge_cases(0, 400, invalid=[math.nan]), TARGET, grid=GRID)
    assert learned.certified and learned.scores_in_unit_interval
    # With 3 and 7 scores, p-values land exactly on the alphas.
    scores = {"allow": (0.5, 0.1, 0.2), "block": (0.0, 0.1, 0.1, 0.2, 0.2, 0.7, 1.0)}
    return replace(learned, calibration_scores=scores)


@pytest.mark.parametrize("seed", range(3))
def test_every_candidates_counts_are_what_all_three_decide(seed):
    cases = edge_cases(seed, 400)
    run = learning_run(cases, TARGET, grid=GRID, seed=seed)
    risk = [cases[row] for row in np.random.default_rng(seed).permutation(400)[200:]]
    arrays, columns = case_arrays(risk, run.learned.calibration_scores), as_history(risk).cases
    for candidate, settings in zip(run.candidates, GRID.combinations(), strict=True):
        params = at(run.learned, settings)
        decisions = [
            decide(params.apply(case.evidence, case.proposed_action), params.limits())
            for case in risk
        ]
        assert gate_reasons(Policy.of(params), columns) == [d.reasons for d in decisions]
        names = ("margin", "prefactor", "decision_line", "alpha", "minimum_support")
        acts = predicted_acts(arrays, **dict(zip(names, settings, strict=True)))
        assert acts.tolist() == [decision.verdict == "act" for decision in decisions]
        assert (candidate.acts, candidate.errors) == (acts.sum(), (acts & arrays.wrong).sum())
    assert len({candidate.acts for candidate in run.candidates}) > 20


@pytest.mark.parametrize("segments", [1, 2, 64])
@pytest.mark.parametrize("seed", range(4))
def test_segments_with_different_settings_decide_as_single_cases_do(learned, segments, seed):
    rng = np.random.default_rng(seed)
    policy = Policy(
        {
            f"s{index}": at(
                learned,
                GRID.settings(int(rng.integers(GRID.size))),
                require_support=bool(rng.integers(2)),
                scores_in_unit_interval=bool(rng.integers(2)),
                known_actions=("allow", "block")[: rng.integers(1, 3)],
                status="certified" if rng.random() < 0.8 else "no_safe_configuration",
            )
            for index in range(segments)
        },
        segment_by="country",
    )
    cases = edge_cases(seed, 1_500, actions=("allow", "allow", "block", "block", "refund"))
    countries = rng.choice([*policy.segments, "new", ""], len(cases)).tolist()
    columns = replace(as_history(cases).cases, fields={"country": Categories.of(countries)})
    assert gate_reasons(policy, columns) == [
        policy.decide(case.evidence, case.proposed_action, country).reasons
        for case, country in zip(cases, countries, strict=True)
    ]
    index = {name: place for place, name in enumerate(policy.segments)}
    assert Gate(policy).segments(columns).tolist() == [index.get(c, -1) for c in countries]


@pytest.mark.parametrize(
    ("changes", "segment_by", "action", "score", "reason"),
    [
        ({}, None, "refund", 0.1, "unknown_action"),
        ({}, None, "allow", -1.0, "invalid_evidence"),
        ({}, None, "refund", None, "invalid_evidence"),
        ({"require_support": True}, None, "allow", 0.1, "low_support"),
        ({"status": "no_safe_configuration"}, None, "allow", 0.1, "no_certificate"),
        ({}, "proposed_action", "block", 0.1, "unknown_segment"),
        ({}, "country", "allow", 0.1, "unknown_segment"),
        (
            {"status": "no_safe_configuration"},
            "proposed_action",
            "allow",
            0.1,
            "uncertified_segment",
        ),
    ],
)
def test_what_lies_outside_the_history_is_held(learned, changes, segment_by, action, score, reason):
    params = at(learned, (-2, 0, None, 0, 0), **changes)
    policy = Policy({"allow": params}, segment_by) if segment_by else Policy.of(params)
    evidence = EvidenceSnapshot(label_score=score)
    cases = as_history([HistoricalCase(evidence, action, True)]).cases
    assert gate_reasons(policy, cases) == [policy.decide(evidence, action).reasons] == [(reason,)]
    assert Gate(policy).held_by_reason(cases) == {reason: 1}


def test_invalid_evidence_needs_no_params_and_comes_alone(learned):
    cases = edge_cases(5, 1_000)
    columns = as_history(cases).cases
    invalid = invalid_evidence(columns)
    assert invalid.tolist() == ["invalid_evidence" in decide(c.evidence).reasons for c in cases]
    masks = Gate(Policy.of(learned)).reasons(columns)
    assert masks.dtype == np.uint16
    assert set(masks[invalid]) == {BIT[Reason.INVALID_EVIDENCE]}


def test_an_empty_batch_gives_no_decisions(learned):
    assert gate_reasons(Policy({"a": learned}, "country"), as_history([]).cases) == []


def test_logarithms_of_a_batch_equal_those_of_one_case_to_the_bit():
    sizes = np.r_[2:40_000, 1.5, 1e300]
    assert log_sizes(sizes).tolist() == [math.log(size) for size in sizes]
