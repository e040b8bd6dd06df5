"""The graph of accounts that simulated payments come from.

Accounts live in communities, and an account's community is its neighbourhood. The graph is the
same for every seed, so params learned on one simulated history hold on another.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from grounded_decision import graph
from grounded_decision.cases.table import Bools, Floats, Ints

COUNTRIES = {"US": 0.4, "GB": 0.25, "DE": 0.2, "BR": 0.15}
NO_RING = -1

_COMMUNITIES = 1500
_LABELLED_SHARE = 0.7
_WRONG_LABEL_SHARE = 0.02


class _Kind(NamedTuple):
    share: float
    # Each is the range that a community's value is drawn from.
    sizes: tuple[int, int]
    ring_share: tuple[float, float]
    density: tuple[float, float]
    # How likely a link between a ring member and an honest account is, relative to any other.
    mixing: float
    # Whether the labels know of the ring.
    exposed: bool = True


_KINDS = (
    # Honest customers and their shops.
    _Kind(0.64, (25, 60), (0.0, 0.0), (0.1, 0.22), 0.0),
    # The same, with a ring that keeps to itself.
    _Kind(0.14, (25, 60), (0.15, 0.3), (0.18, 0.3), 0.1),
    # A ring that links to everyone alike, so that a neighbour's label says nothing.
    _Kind(0.06, (20, 50), (0.3, 0.5), (0.08, 0.2), 1.0),
    # A tight ring on its own.
    _Kind(0.06, (10, 25), (1.0, 1.0), (0.8, 0.95), 0.0),
    # Close-knit honest groups, about as dense as the model thinks that a ring is.
    _Kind(0.06, (15, 35), (0.0, 0.0), (0.42, 0.62), 0.0),
    # Young rings that look just the same, and that nobody has found out yet.
    _Kind(0.04, (15, 35), (1.0, 1.0), (0.38, 0.52), 0.0, exposed=False),
)


@dataclass(frozen=True)
class Accounts:
    """One entry for each account."""

    ring: Ints
    country: Ints
    # Honest accounts in communities with no ring, which a ring would want to take over.
    reputable: Bools
    n: Floats
    degree: Floats
    lambda_hat: Floats
    p_hat: Floats
    # Among an account's labelled neighbours. NaN where it has none.
    fraud_share: Floats


@cache
def accounts() -> Accounts:
    rng = np.random.default_rng(0)
    kind = rng.choice(len(_KINDS), _COMMUNITIES, p=[kind.share for kind in _KINDS])

    def drawn(ranges: list[tuple[float, float]]) -> Floats:
        values: Floats = rng.uniform(*np.array(ranges)[kind].T)
        return values

    size = drawn([kind.sizes for kind in _KINDS]).astype(np.int64)
    ring_size = np.round(size * drawn([kind.ring_share for kind in _KINDS]))
    density = drawn([kind.density for kind in _KINDS])
    mixing = np.array([kind.mixing for kind in _KINDS])[kind]
    community = np.repeat(np.arange(_COMMUNITIES), size)
    place = _places(size)
    in_ring = place < ring_size[community]

    # Every pair of an account and an earlier one in its community may be linked.
    one = np.repeat(np.arange(len(community)), place)
    other = one - 1 - _places(place)
    chance = density[community[one]]
    chance *= np.where(in_ring[one] == in_ring[other], 1, mixing[community[one]])
    linked = rng.random(len(one)) < chance
    one, other = one[linked], other[linked]

    labelled = rng.random(len(community)) < _LABELLED_SHARE
    exposed = in_ring & np.array([kind.exposed for kind in _KINDS])[kind][community]
    marked_fraud = labelled & (exposed ^ (rng.random(len(community)) < _WRONG_LABEL_SHARE))

    def by_community(counted: Bools) -> Floats:
        return np.bincount(community[one], counted, _COMMUNITIES).astype(np.float64)[community]

    def among_neighbours(counted: Bools) -> Floats:
        total = np.bincount(np.r_[one, other], counted[np.r_[other, one]], len(community))
        return total.astype(np.float64)

    n, links = size[community].astype(np.float64), by_community(np.ones(len(one), bool))
    both_labelled = labelled[one] & labelled[other]
    agreeing = by_community(both_labelled & (marked_fraud[one] == marked_fraud[other]))
    country = rng.choice(len(COUNTRIES), _COMMUNITIES, p=list(COUNTRIES.values()))
    with np.errstate(invalid="ignore"):
        return Accounts(
            ring=np.where(in_ring, community, NO_RING),
            country=country[community],
            reputable=(kind == 0)[community],
            n=n,
            degree=graph.mean_degree(links, n),
            lambda_hat=graph.label_correlation(agreeing / by_community(both_labelled), 2),
            p_hat=graph.link_density(links, n),
            fraud_share=among_neighbours(marked_fraud) / among_neighbours(labelled),
        )


def _places(sizes: Ints) -> Ints:
    """0, 1, ... up to each size in turn."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
