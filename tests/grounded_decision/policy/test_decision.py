import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from grounded_decision import DEFAULT_LIMITS, EvidenceSnapshot, Limits, decide
from grounded_decision.errors import UserError

GOOD = EvidenceSnapshot(100, 8.0, 0.9, 0.8, 0.3, 0.02, 1.0, scores=[i / 100 for i in range(99)])
OPEN = Limits(-2, 0, 0, 0)


def reasons(limits=DEFAULT_LIMITS, **changes):
    decision = decide(replace(GOOD, **changes), limits)
    assert decision.verdict == ("hold" if decision.reasons else "act")
    return list(decision.reasons)


def test_defaults_act_on_good_evidence():
    assert Limits(0.05, 1, 0.05, 0, False) == DEFAULT_LIMITS
    assert reasons() == []


def test_every_failed_check_is_named():
    found = reasons(Limits(min_support=0.5), degree=1, p_hat=0.31, label_score=0.999, support=0.1)
    assert found == ["weak_evidence", "knife_edge", "unusual_case", "low_support"]


def test_strength_must_exceed_its_threshold():
    assert reasons(Limits(1), degree=8, lambda_hat=0.5) == ["weak_evidence"]
    assert reasons(Limits(1), degree=math.nextafter(8, 9), lambda_hat=-0.5) == []


@pytest.mark.parametrize("field", ["degree", "lambda_hat"])
def test_absent_strength_is_zero(field):
    assert reasons(Limits(-1), **{field: None}) == ["weak_evidence"]
    assert reasons(Limits(-1.01), **{field: None}) == []


def test_distance_must_exceed_the_window():
    window = 1 / math.log(100)
    assert reasons(p_threshold=0.0, p_hat=window) == ["knife_edge"]
    assert reasons(p_threshold=0.0, p_hat=math.nextafter(window, 1)) == []
    assert reasons(OPEN, p_hat=0.3) == ["knife_edge"]


@pytest.mark.parametrize(
    "change", [{"n": None}, {"p_hat": None}, {"p_threshold": None}, {"n": 1}, {"n": 0}]
)
def test_without_a_window_only_prefactor_zero_passes(change):
    assert reasons(replace(OPEN, operational_fk_prefactor=1e-9), **change) == ["knife_edge"]
    assert reasons(OPEN, **change) == []


def test_conformal_p_value_counts_ties_and_must_exceed_alpha():
    limits, scores = replace(OPEN, conformal_alpha=0.25), (0.3, 0.1, 0.2)
    assert reasons(limits, scores=scores, label_score=0.3) == []
    assert reasons(limits, scores=scores, label_score=0.31) == ["unusual_case"]
    assert reasons(limits, scores=(), label_score=99) == []


def test_support_may_equal_its_minimum_or_be_absent_unless_required():
    limits = replace(OPEN, min_support=0.7)
    assert reasons(limits, support=0.7) == reasons(limits, support=None) == []
    assert reasons(limits, support=0.69) == ["low_support"]
    assert reasons(replace(limits, require_support=True), support=None) == ["low_support"]


@pytest.mark.parametrize(
    "field", ["label_score", "n", "degree", "lambda_hat", "p_hat", "p_threshold", "support"]
)
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, "0.5", [0.5], 10**400])
def test_what_is_not_a_finite_number_is_invalid(field, value):
    assert reasons(OPEN, **{field: value}) == ["invalid_evidence"]


@pytest.mark.parametrize(
    "change",
    [
        {"label_score": None},
        {"n": -1},
        {"degree": -0.1},
        {"lambda_hat": -1.1},
        {"p_hat": 1.1},
        {"p_threshold": -0.1},
        {"support": 1.1},
        {"scores": (0.1, math.nan)},
    ],
)
def test_out_of_range_is_invalid(change):
    assert reasons(OPEN, **change) == ["invalid_evidence"]


def test_narrow_floats_are_widened_before_they_are_compared():
    assert reasons(replace(OPEN, min_support=0.7), support=np.float32(0.7)) == ["low_support"]


@pytest.mark.parametrize(
    "change",
    [{"reconstruction_margin": math.nan}, {"operational_fk_prefactor": -1}, {"min_support": 2}],
)
def test_limits_out_of_range_are_refused_by_name(change):
    with pytest.raises(UserError, match=next(iter(change))):
        Limits(**change)


def test_deciding_and_exact_statistics_need_no_numpy():
    program = (
        "import sys, grounded_decision, grounded_decision.learn.statistics;"
        "from grounded_decision.learn import Policy, RiskTarget, upper_confidence_bound;"
        "import grounded_decision.explain.certificate;"
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
