"""The dashboard's queries, narrowed to the app and the segments chosen at its top."""

from collections.abc import Iterable

from deploy.generate.promql import series
from worker.metrics.catalogue import CATALOGUE

NAMESPACE = 'namespace=~"$namespace"'


def chosen(name: str, **labels: str) -> str:
    by_segment = ['segment=~"$segment"'] if "segment" in CATALOGUE[name].labels else []
    return series(name, NAMESPACE, 'app="$app"', *by_segment, **labels)


def highest(name: str) -> str:
    """Also drops the instance, so that a line goes on when the monitor changes owner."""
    return f"max({chosen(name)})"


def per_segment(query: str, by: str = "segment") -> str:
    return f'label_replace(max by ({by}) ({query}), "segment", "(none)", "segment", "")'


def per_second(name: str, by: str, **labels: str) -> str:
    return f"sum by ({by}) (rate({chosen(name, **labels)}[$__rate_interval]))"


def rank(name: str, label: str, states: Iterable[str]) -> str:
    """The place in `states` of each segment's current one."""
    places = (
        f"{place} * ({chosen(name, **{label: state})} == 1)" for place, state in enumerate(states)
    )
    return f"({' or '.join(places)})"


def latency(quantile: float) -> str:
    return f"histogram_quantile({quantile}, {per_second('decision_latency_seconds', 'le')})"


def moments(counter: str) -> str:
    """When one of the monitor's counters rose. A new owner starts at the old one's total."""
    before = f"max_over_time({chosen(counter)}[10m] offset $__interval)"
    return f"max by (segment) ({chosen(counter)}) > max by (segment) ({before})"
