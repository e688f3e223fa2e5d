"""The linkages: which driver makes each, and what that costs."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

from dunsup.cluster.hierarchy.centres import centre_linkage
from dunsup.cluster.hierarchy.merges import Merges
from dunsup.cluster.hierarchy.nearby import N_LISTED
from dunsup.cluster.hierarchy.pairwise import pairwise_linkage
from dunsup.cluster.hierarchy.spanning import spanning_tree
from dunsup.neighbours.affinity import search_seconds
from dunsup.neighbours.metrics import Space
from dunsup.neighbours.search import BYTES_A_NEIGHBOUR
from dunsup.neighbours.summaries import PRACTICAL_BYTES, PRACTICAL_SECONDS, Summaries

Linkage: TypeAlias = Literal["ward", "single", "complete", "average", "centroid"]

OF_CENTRES = ("ward", "centroid")
_OF_ALL_PAIRS = ("average", "complete")

# The rows, their points, the tree of those and the next, and the searches' and merges' arrays.
_BYTES_A_COLUMN, _BYTES_A_LEAF = 48, 160
_MOST_LEAVES_OF_MATRIX = 30_000
# What a whole hierarchy costs, in searches for each row's nearest.
_SEARCHES = {"single": 6, "ward": 6, "centroid": 12}
_PAIRS_A_SECOND, _DIFFERENCES_A_SECOND = 4e8, 1e10


class Cost(NamedTuple):
    """An estimate for one hierarchy."""

    nbytes: int
    """Without the matrix of average and complete linkage, whose size follows from the data."""
    core_seconds: float
    is_practical: bool

    @classmethod
    def of(cls, linkage: Linkage, space: Space, n_leaves: int, n_columns: int) -> Cost:
        nbytes = n_leaves * (_BYTES_A_COLUMN * n_columns + _BYTES_A_LEAF)
        if linkage in _OF_ALL_PAIRS:
            nbytes += n_leaves * min(n_leaves, N_LISTED) * BYTES_A_NEIGHBOUR
            seconds = n_leaves**2 / 2 * (1 / _PAIRS_A_SECOND + n_columns / _DIFFERENCES_A_SECOND)
            is_small = n_leaves <= _MOST_LEAVES_OF_MATRIX
        else:
            seconds = _SEARCHES[linkage] * search_seconds(space, n_leaves, n_columns)
            is_small = True
        is_practical = is_small and nbytes <= PRACTICAL_BYTES and seconds <= PRACTICAL_SECONDS
        return cls(nbytes, seconds, is_practical)


def merges_of(linkage: Linkage, leaves: Summaries, space: Space, advice: str) -> Merges:
    """All merges in their order. `advice` is for when they turn out not to fit in memory."""
    if linkage in OF_CENTRES:
        return centre_linkage(space.points(leaves.means), leaves.weights, ward=linkage == "ward")
    if linkage in _OF_ALL_PAIRS:
        complete = linkage == "complete"
        return pairwise_linkage(leaves.rows, leaves.weights, space, complete, advice)
    pairs, reduced = spanning_tree(space.points(leaves.rows), space.kind)
    return Merges(pairs, space.distances(reduced))
