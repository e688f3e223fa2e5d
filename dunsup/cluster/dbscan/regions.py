"""DBSCAN over the regions of an index.

Each region finds its core rows and links them into groups. Then it finds which of its groups touch
those of later regions, and the nearest core row of each other row. Only the groups, and never the
rows, come together in one place to be numbered as clusters.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from dunsup.engine import require_memory
from dunsup.engine.held import Held, Piece, Pieces
from dunsup.engine.regroup import Stored
from dunsup.neighbours.closest import NOBODY, Closest
from dunsup.neighbours.index import Index, Region
from dunsup.neighbours.links import ABSENT, groups_within, links_between
from dunsup.neighbours.model import NOISE
from dunsup.neighbours.sums import Masses, add_weights
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.kdtree import Tree
from dunsup.numerics.meetings import Meeting, limits_of

_BYTES_A_GROUP = 80
# With a smaller share of them left to count, the queries get a new tree with no gaps in its leaves.
_WORTH_KEEPING = 0.75
_CORES, _GROUPS, _SLOTS, _EARLIEST = range(4)
"""The pieces of what `_group` finds."""


class _Rule(NamedTuple):
    kind: int
    limit: float
    """The radius, reduced."""
    min_weight: float


def dbscan(index: Index, eps: float, min_samples: float, *, lasting: bool) -> tuple[Stored, int]:
    """Each row's label and whether it is a core row; and the number of clusters."""
    rule = _Rule(index.space.kind, float(index.space.reduced(eps)), float(min_samples))
    groups = index.each(partial(_group, rule), "finding cores", within=rule.limit)
    firsts = np.cumsum([0, *groups.sum(_count_groups)])
    require_memory(
        _BYTES_A_GROUP * firsts[-1], f"Numbering {firsts[-1]:,} clusters", "Raise min_samples"
    )
    joining = partial(_join, rule, firsts)
    joined = index.each(joining, "joining clusters", within=rule.limit, shared=groups)
    labels = _cluster_numbers(*(np.concatenate(each) for each in joined.sum(_links)))
    table = [*Held.made(partial(_held, labels), 1, task_bytes=1).handles] * len(joined)
    found = index.for_rows(_label, "labelling", joined.handles, table, lasting=lasting)
    return found, int(labels.max()) + 1


def _group(rule: _Rule, region: Region, others: Sequence[Region]) -> Pieces:
    """The tree of the region's core rows, their groups, and what only the region itself needs."""
    tree, weights = region.tree(), region.weights_or_ones()[: region.tree().size]
    sums = _weights_within(rule, region, others)
    is_core = (sums >= rule.min_weight) & (weights > 0)
    groups, earliest = np.full(tree.size, ABSENT, np.int32), np.empty(0, np.int64)
    shared: list[Piece] = [(), ()]
    if is_core.any():
        cores, slots = tree.part(np.flatnonzero(is_core))
        found = groups_within(Meeting.of(cores, cores, rule.kind), rule.limit)
        groups[slots], earliest = found[: cores.size], np.full(found.max() + 1, NOBODY)
        np.minimum.at(earliest, *(v[: cores.size].astype(np.int64) for v in (found, cores.numbers)))
        shared = [tuple(cores), (found,)]
    # A row with no other in its radius is noise, and need not look for a core row.
    may_join = ~is_core & ((sums > 1) | (region.weights() is not None))
    return Pieces([*shared, (groups, np.flatnonzero(may_join)), (earliest,)])


def _weights_within(rule: _Rule, region: Region, others: Sequence[Region]) -> Vector:
    """The weight within each point's radius, or as much of it as makes a core row."""
    queries = region.tree()
    slots, sums = np.arange(queries.size), np.zeros(queries.size)
    limits, found = limits_of(queries, rule.limit), np.zeros(len(queries.numbers))
    for other in [region, *others]:
        seeking = np.flatnonzero(limits >= 0)
        if not len(seeking):
            break
        if len(seeking) < _WORTH_KEEPING * queries.size:
            sums[slots] = found[: queries.size]
            queries, kept = queries.part(seeking)
            slots, limits = slots[kept], limits_of(queries, rule.limit)
            found = np.append(sums[slots], np.zeros(len(limits) - len(slots)))
        meeting = other.meeting(queries, rule.kind)
        masses = Masses.of(meeting.references, other.weights())
        add_weights(meeting, masses, limits, rule.min_weight, found)
    sums[slots] = found[: queries.size]
    return sums


def _count_groups(groups: Pieces, place: int) -> list[int]:
    return [len(groups[_EARLIEST][0])]


def _join(rule: _Rule, firsts: Vector, region: Region, others: Sequence[Region]) -> Pieces:
    """Each slot's group among those of all regions, and the links of this region's groups."""
    own, may_join = region.found(_SLOTS)
    with_cores = [each for each in (region, *others) if firsts[each.place] < firsts[each.place + 1]]
    first, n_groups = firsts[region.place], firsts[region.place + 1] - firsts[region.place]
    groups, links = np.where(own == ABSENT, ABSENT, own + first), [np.empty((2, 0), np.int64)]
    if len(may_join):
        queries, slots = region.tree().part(may_join)
        nearest = Closest.blank(queries, 1, rule.limit)
        for other in with_cores:
            found = nearest.visit(Meeting.of(queries, Tree(*other.found(_CORES)), rule.kind))
            taken = np.flatnonzero(found >= 0)
            groups[slots[taken]] = other.found(_GROUPS)[0][found[taken]] + firsts[other.place]
    for other in with_cores:
        if n_groups and other.place > region.place:
            meeting = Meeting.of(Tree(*region.found(_CORES)), Tree(*other.found(_CORES)), rule.kind)
            ours, theirs = region.found(_GROUPS)[0], other.found(_GROUPS)[0]
            pairs = np.array(links_between(meeting, ours, theirs, rule.limit))
            links.append(pairs + np.where(pairs < n_groups, first, firsts[other.place] - n_groups))
    return Pieces([(groups, own != ABSENT), (np.hstack(links).T, *region.found(_EARLIEST))])


def _links(joined: Pieces, place: int) -> tuple[list[Matrix], list[Vector]]:
    links, earliest = joined[1]
    return [links.copy()], [earliest.copy()]


def _cluster_numbers(links: Matrix, earliest: Vector) -> Vector:
    """Each group's cluster, in the order of the clusters' first core rows; and last, noise."""
    shape = len(earliest), len(earliest)
    graph = scipy.sparse.coo_array((np.ones(len(links), bool), tuple(links.T)), shape)
    n_clusters, clusters = connected_components(graph, directed=False)
    firsts = np.full(n_clusters, NOBODY)
    np.minimum.at(firsts, clusters.astype(np.intp), earliest)
    return np.append(firsts.argsort().argsort()[clusters], NOISE).astype(np.int32)


def _held(labels: Vector, place: int) -> Pieces:
    return Pieces([(labels,)])


def _label(region: Region, others: Sequence[Region], joined: Pieces, table: Pieces) -> Piece:
    (groups, is_core), (labels,) = joined[0], table[0]
    return labels[groups], is_core
