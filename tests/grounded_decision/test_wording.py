import numpy as np
import pytest

from grounded_decision.wording import amount, exact_amount, exact_percent, percent


@pytest.mark.parametrize(
    ("share", "target", "text"),
    [
        (0.0, None, "0%"),
        (1.0, None, "100%"),
        (0.2, 0.2, "20%"),
        (0.029, 0.029, "2.9%"),
        (0.051234, None, "5.12%"),
        (0.0010004, 0.001, "0.10004%"),
        (0.0499996, 0.05, "4.99996%"),
        (0.012346, 0.012345, "1.235%"),
        (0.012344, 0.012343, "1.2344%"),
        (0.99996, None, "99.996%"),
        (3.2e-9, None, "0.00000032%"),
        (np.float64(0.25), None, "25%"),
    ],
)
def test_a_rate_prints_on_its_own_side_of_the_target(share, target, text):
    assert percent(share, target) == text


def test_no_target_or_weight_prints_with_an_exponent():
    assert [exact_percent(s) for s in (1e-9, 1e-4, 0.029)] == ["0.0000001%", "0.01%", "2.9%"]
    assert [amount(w) for w in (0, 1e-5, 12.345678, 1234567.8)] == [
        "0",
        "0.00001",
        "12.35",
        "1,234,568",
    ]
    assert [exact_amount(w) for w in (2500.0, 1234.56, 1e16)] == [
        "2,500",
        "1,234.56",
        "10,000,000,000,000,000",
    ]
