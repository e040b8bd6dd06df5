"""Selectors for the worker's series, checked against the catalogue."""

from worker.metrics.catalogue import CATALOGUE


def series(name: str, *matchers: str, **labels: str) -> str:
    """A histogram gives its buckets. A label's value with `|` in it lists alternatives."""
    metric = CATALOGUE[name]
    if unknown := labels.keys() - set(metric.labels):
        raise KeyError(f"{metric.full_name} has no label {min(unknown)}")
    exact = [f'{label}={"~" * ("|" in value)}"{value}"' for label, value in labels.items()]
    inside = ", ".join([*matchers, *exact])
    suffix = "_bucket" if metric.kind == "histogram" else ""
    return metric.full_name + suffix + (f"{{{inside}}}" if inside else "")


def score_distance(scores: str, within: str, by: str) -> str:
    """The share of scores that would have to move for each quartile to have a fourth: 0 to 0.75."""
    each, whole = (
        f"sum by ({by}{more}) (increase({scores}[{within}]))" for more in (", quartile", "")
    )
    return f"sum by ({by}) (abs({each} / on ({by}) group_left () {whole} - 0.25)) / 2"
