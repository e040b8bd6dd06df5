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
