"""Graph evidence from the neighbourhood of a case."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar

from grounded_decision.errors import UserError

if TYPE_CHECKING:
    from grounded_decision.cases.table import Floats

Node = TypeVar("Node", bound=Hashable)
Label = TypeVar("Label", bound=Hashable)
# The formulas serve one neighbourhood or an array of them.
Amount = TypeVar("Amount", float, "Floats")


def graph_evidence(
    links: Iterable[tuple[Node, Node]],
    labels: Mapping[Node, Label | None],
    *,
    case: Node,
    proposed_label: Label,
    classes: int = 2,
) -> dict[str, float]:
    """The graph fields of an event's `evidence`. A field that cannot be known is left out.

    Args:
        links: The neighbourhood's links. Direction, repeats and self-links are ignored.
        labels: The class of each node whose class is known. It may cover a larger graph.
        case: The node being decided. Its own label is never used: a history often has one that
            was not known at the time.
        proposed_label: The class for which the proposed action is the right one.
        classes: How many classes there are.

    >>> links = [("pay", "a"), ("pay", "b"), ("a", "b"), ("b", "c")]
    >>> graph_evidence(links, {"a": "ok", "b": "ok"}, case="pay", proposed_label="ok")
    {'n': 4, 'degree': 2.0, 'p_hat': 0.6666666666666666, 'lambda_hat': 1.0, 'support': 1.0}
    """
    pairs = {frozenset((one, other)) for one, other in links if one != other}
    nodes = {case}.union(*pairs)
    known = {node: labels[node] for node in nodes - {case} if labels.get(node) is not None}
    found = len({proposed_label, *known.values()})
    if classes < max(found, 2):
        raise UserError(
            f"classes is {classes}, but must be at least {max(found, 2)}: "
            "two or more, and no fewer than the labels and the proposed label use."
        )

    evidence = {"n": len(nodes), "degree": mean_degree(len(pairs), len(nodes))}
    if pairs:
        evidence["p_hat"] = link_density(len(pairs), len(nodes))
    agreeing = [known[a] == known[b] for a, b in pairs if a in known and b in known]
    if agreeing:
        evidence["lambda_hat"] = label_correlation(sum(agreeing) / len(agreeing), classes)
    backing = [known[node] == proposed_label for node in known if frozenset((case, node)) in pairs]
    if backing:
        evidence["support"] = sum(backing) / len(backing)
    return evidence


def mean_degree(links: Amount, nodes: Amount) -> Amount:
    return 2 * links / nodes


def link_density(links: Amount, nodes: Amount) -> Amount:
    return 2 * links / (nodes * (nodes - 1))


def label_correlation(agreeing_share: Amount, classes: int) -> Amount:
    """1 when linked nodes always share a class, 0 when they do so only by chance."""
    return (classes * agreeing_share - 1) / (classes - 1)
