import pytest

from grounded_decision.errors import UserError
from grounded_decision.graph import graph_evidence

LINKS = [("x", "a"), ("x", "b"), ("x", "c"), ("a", "b"), ("b", "d"), ("d", "e"), ("c", "a")]
LABELS = {"a": "ok", "b": "fraud", "c": None, "d": "fraud", "e": "fraud", "elsewhere": "ok"}


def evidence(links=LINKS, labels=LABELS, **options):
    return graph_evidence(links, labels, case="x", proposed_label="ok", **options)


@pytest.mark.parametrize(("classes", "lambda_hat"), [(2, 1 / 3), (3, 1 / 2)])
def test_the_fields_of_a_small_neighbourhood(classes, lambda_hat):
    expected = {"n": 6, "degree": 7 / 3, "p_hat": 7 / 15, "lambda_hat": lambda_hat, "support": 0.5}
    assert evidence(classes=classes) == pytest.approx(expected)


def test_direction_repeats_and_self_links_change_nothing():
    assert evidence([*LINKS, ("a", "x"), ("a", "b"), ("d", "d")]) == evidence()


def test_the_cases_own_label_is_not_evidence():
    assert evidence(labels=LABELS | {"x": "fraud"}) == evidence()


def test_what_cannot_be_known_is_left_out():
    assert evidence([]) == {"n": 1, "degree": 0}
    assert evidence(labels={}).keys() == {"n", "degree", "p_hat"}


def test_links_that_always_disagree_are_negative():
    assert evidence([("a", "b")])["lambda_hat"] == -1


def test_more_labels_than_classes_are_refused():
    with pytest.raises(UserError, match="at least 3"):
        evidence(labels=LABELS | {"e": "mule"})
