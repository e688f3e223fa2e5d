"""Colouring a graph so that no edge has one colour at both ends: cannot-links and clusters.

A node with fewer neighbours than there are colours can always be coloured last, so only the core
that is left when those are peeled off is hard. Effort is counted in steps and not in seconds, so
that every machine gives the same answer.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse

from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.streams import uniform_at

SOLVED, IMPOSSIBLE, UNDECIDED = range(3)

_BLANK = -1
# The chance that the walk accepts one more clash, in each equal part of its effort.
_NOISES = (0.01, 0.1, 0.2, 0.3)
_MOST_SWEEPS = 20
# A change must save more than rounding could.
_CHEAPER = 1 - 1e-9


class Graph(NamedTuple):
    """Each node's edges, as in a symmetric CSR array."""

    starts: Vector
    ends: Vector

    @classmethod
    def of(cls, links: scipy.sparse.csr_array) -> Graph:
        return cls(links.indptr.astype(np.intp), links.indices.astype(np.intp))


@kernel
def peeled(graph: Graph, n_colours: int) -> Vector:
    """The nodes outside the core. Each has fewer than `n_colours` neighbours after it or in it."""
    degrees = graph.starts[1:] - graph.starts[:-1]
    order, count, done = np.empty(len(degrees), np.intp), 0, 0
    for node in range(len(degrees)):
        if degrees[node] < n_colours:
            order[count], count = node, count + 1
    while done < count:
        for edge in _edges(graph, order[done]):
            other = graph.ends[edge]
            degrees[other] -= 1
            if degrees[other] == n_colours - 1:
                order[count], count = other, count + 1
        done += 1
    return order[:count]


@kernel
def backtrack(graph: Graph, n_colours: int, effort: int) -> tuple[int, Vector, Vector]:
    """Try every colouring, always going on with the node that has the fewest left (DSATUR).

    Returns the verdict, the colours, and which nodes the search of the last component has met.
    If the verdict is `IMPOSSIBLE`, those alone cannot be coloured.
    """
    n_nodes = len(graph.starts) - 1
    colours, counts = np.full(n_nodes, _BLANK, np.int32), np.zeros((n_nodes, n_colours), np.int32)
    seen, tree = np.zeros(n_nodes, np.int64), np.full(2 * n_nodes, -1, np.int64)
    for node in range(n_nodes):
        _rank(tree, graph, node, 0)
    path, n_used = np.empty(n_nodes, np.intp), np.zeros(n_nodes + 1, np.intp)
    met_from, depth, root, is_new = np.full(n_nodes, -1, np.intp), 0, 0, True
    while root <= depth < n_nodes and effort > 0:
        if is_new:
            path[depth] = tree[1] % n_nodes
            if not seen[path[depth]]:  # A component begins, which owes nothing to the others.
                root, n_used[depth] = depth, 0
        node = path[depth]
        old, met_from[node] = colours[node], root
        # Colours that are not used yet are all alike, and one of them is enough.
        new, stop = old + 1, min(n_colours, n_used[depth] + 1)
        while new < stop and counts[node, new]:
            new += 1
        is_new = new < stop
        _paint(graph, colours, counts, node, new if is_new else _BLANK)
        for edge in _edges(graph, node):
            other = graph.ends[edge]
            seen[other] += is_new and counts[other, new] == 1
            seen[other] -= old != _BLANK and counts[other, old] == 0
            if colours[other] == _BLANK:
                _rank(tree, graph, other, seen[other])
        _rank(tree, graph, node, -1 if is_new else seen[node])
        n_used[depth + 1] = max(n_used[depth], new + 1)
        depth, effort = depth + (1 if is_new else -1), effort - 1 - len(_edges(graph, node))
    verdict = SOLVED if depth == n_nodes else IMPOSSIBLE if depth < root else UNDECIDED
    return verdict, colours, met_from == root


@inlined
def _rank(tree: Vector, graph: Graph, node: int, n_seen: int) -> None:
    """Enter a node in a tree of maxima, by the colours that it sees and then by its degree."""
    n_nodes = len(tree) // 2
    place = n_nodes + node
    tree[place] = (n_seen * n_nodes + len(_edges(graph, node))) * n_nodes + node
    while place > 1:
        place //= 2
        tree[place] = max(tree[2 * place], tree[2 * place + 1])


@kernel
def repaired(graph: Graph, costs: Matrix, start: Vector, effort: int) -> Vector:
    """A cheap colouring near `start`. Clashes are left in it only if the effort did not suffice.

    `costs` has each node's cost for each colour.
    """
    colours, outside = start.copy(), peeled(graph, costs.shape[1])
    for node in outside:
        colours[node] = _BLANK
    counts = _counts(graph, colours, costs.shape[1])
    _walk(graph, colours, counts, effort)
    for node in outside[::-1]:
        _paint(graph, colours, counts, node, _cheapest_free(costs, counts, node, _BLANK, _BLANK))
    return colours


@kernel
def _walk(graph: Graph, colours: Vector, counts: Matrix, effort: int) -> None:
    """Recolour clashing nodes at random, and now and then for the worse (focused Metropolis)."""
    suspects, n_suspects = np.arange(len(colours)), len(colours)
    is_suspect, n_colours, spent = np.ones(len(colours), np.bool_), counts.shape[1], 0
    while n_suspects and spent < effort:
        place = int(uniform_at(0, spent) * n_suspects)
        node, noise = suspects[place], _NOISES[spent * len(_NOISES) // effort]
        old, spent = colours[node], spent + 1
        if old == _BLANK or not counts[node, old]:
            n_suspects -= 1
            suspects[place], is_suspect[node] = suspects[n_suspects], False
            continue
        new = (old + 1 + int(uniform_at(1, spent) * (n_colours - 1))) % n_colours
        added = counts[node, new] - counts[node, old]
        if added <= 0 or uniform_at(2, spent) < noise**added:
            _paint(graph, colours, counts, node, new)
            for edge in _edges(graph, node):
                other = graph.ends[edge]
                if colours[other] == new and not is_suspect[other]:
                    suspects[n_suspects], is_suspect[other] = other, True
                    n_suspects += 1
            spent += len(_edges(graph, node))


@kernel
def improved(graph: Graph, costs: Matrix, start: Vector) -> Vector:
    """The colouring after local changes that lower its cost and make no clash."""
    colours, counts = start.copy(), _counts(graph, start, costs.shape[1])
    chain, marks = np.empty(len(colours), np.intp), np.zeros(costs.shape, np.int8)
    for sweep in range(1, _MOST_SWEEPS + 1):
        changed = False
        for node in range(len(colours)):
            for colour in range(costs.shape[1]):
                if costs[node, colour] < costs[node, colours[node]] and (
                    _evict(graph, costs, colours, counts, node, colour)
                    or _swap(graph, costs, colours, counts, node, colour, chain, marks, sweep)
                ):
                    changed = True
        if not changed:
            break
    return colours


@inlined
def _evict(
    graph: Graph, costs: Matrix, colours: Vector, counts: Matrix, node: int, new: int
) -> bool:
    """If that pays, give the node a colour, and its neighbours of that colour their next best."""
    old = colours[node]
    before, after = costs[node, old], costs[node, new]
    for edge in _edges(graph, node):
        other = graph.ends[edge]
        if colours[other] == new:
            refuge = _cheapest_free(costs, counts, other, old, new)
            if refuge == _BLANK:
                return False
            before, after = before + costs[other, new], after + costs[other, refuge]
    if not after < before * _CHEAPER:
        return False
    _paint(graph, colours, counts, node, new)
    for edge in _edges(graph, node):
        other = graph.ends[edge]
        if colours[other] == new:
            _paint(graph, colours, counts, other, _cheapest_free(costs, counts, other, _BLANK, new))
    return True


@inlined
def _swap(
    graph: Graph,
    costs: Matrix,
    colours: Vector,
    counts: Matrix,
    node: int,
    new: int,
    chain: Vector,
    marks: Matrix,
    sweep: int,
) -> bool:
    """If that pays, exchange two colours on all that they connect with the node (a Kempe chain).

    `marks` has the sweep in which a node's change to a colour was last weighed. Once is enough.
    """
    if marks[node, new] == sweep:
        return False
    old, before, after = colours[node], 0.0, 0.0
    chain[0], marks[node, new], length, done = node, sweep, 1, 0
    while done < length:
        link, done = chain[done], done + 1
        own, opposite = colours[link], old + new - colours[link]
        before, after = before + costs[link, own], after + costs[link, opposite]
        for edge in _edges(graph, link):
            other = graph.ends[edge]
            if colours[other] == opposite and marks[other, own] != -sweep and other != node:
                chain[length], marks[other, own], length = other, -sweep, length + 1
    pays = after < before * _CHEAPER
    for link in chain[:length]:
        opposite = old + new - colours[link]
        marks[link, opposite] = sweep
        if pays:
            _paint(graph, colours, counts, link, opposite)
    return pays


@inlined
def _cheapest_free(costs: Matrix, counts: Matrix, node: int, freed: int, taken: int) -> int:
    """The cheapest colour that no neighbour has, once one has gone from `freed` to `taken`."""
    best = _BLANK
    for colour in range(costs.shape[1]):
        is_free = counts[node, colour] == (colour == freed) and colour != taken
        if is_free and (best == _BLANK or costs[node, colour] < costs[node, best]):
            best = colour
    return best


@kernel
def _counts(graph: Graph, colours: Vector, n_colours: int) -> Matrix:
    """How many neighbours of each colour each node has."""
    counts = np.zeros((len(colours), n_colours), np.int32)
    for node, colour in enumerate(colours):
        if colour != _BLANK:
            for edge in _edges(graph, node):
                other = graph.ends[edge]
                counts[other, colour] += 1
    return counts


@inlined
def _paint(graph: Graph, colours: Vector, counts: Matrix, node: int, new: int) -> None:
    old, colours[node] = colours[node], new
    for edge in _edges(graph, node):
        other = graph.ends[edge]
        if old != _BLANK:
            counts[other, old] -= 1
        if new != _BLANK:
            counts[other, new] += 1


@inlined
def _edges(graph: Graph, node: int) -> range:
    return range(graph.starts[node], graph.starts[node + 1])
