"""The nodes of the graph, and the labels that each of them starts with."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dunsup.engine import Block, Dataset
from dunsup.engine.held import Piece
from dunsup.engine.regroup import Stored
from dunsup.neighbours.index import Lookup
from dunsup.neighbours.metrics import Space
from dunsup.neighbours.search import BYTES_A_NEIGHBOUR, neighbours_of
from dunsup.neighbours.summaries import Summaries, distinct_points, landmarks_in, lookup_of
from dunsup.numerics.arrays import Matrix, Vector, canonical, dense, take_rows
from dunsup.semi_supervised.labels import Labels, rows_at


class Nodes(NamedTuple):
    """Distinct rows."""

    rows: Matrix
    seeds: Matrix
    """The weight of each class's labels at each node."""
    members: Stored | None
    """The node of each row of the data set, if every row has its own."""

    @classmethod
    def of_each_row(cls, data: Dataset, labels: Labels, space: Space) -> Nodes:
        summaries = Summaries.of_each_row(data, space, distinct=True)
        homes = np.concatenate(summaries.members.sum(_listed))[labels.rows]
        weights = np.concatenate(data.sum(_weights, labels))
        seeds = _seeds(homes, weights, labels, len(summaries.rows))
        return cls(summaries.rows, seeds, summaries.members)

    @classmethod
    def of_landmarks(
        cls, data: Dataset, labels: Labels, space: Space, count: int, seed: int
    ) -> Nodes:
        """`count` landmarks, and up to as many labelled rows. Other labels go to the nearest."""
        spread = landmarks_in(space, data, count, seed)
        labelled = rows_at(data, _evenly_by_class(labels, count), "labelled rows")
        rows = np.concatenate([spread, dense(labelled.values)[labelled.weights_or_ones() > 0]])
        rows = rows[distinct_points(space.points(rows))[0]]
        index = lookup_of(rows, space)
        scratch = min(len(labels.rows), data.layout.block_rows) * index.query_bytes(
            BYTES_A_NEIGHBOUR
        )
        homes = np.concatenate(index.loan.to(data).sum(_homes, labels, index, scratch=scratch))
        weights = np.concatenate(data.sum(_weights, labels))
        return cls(rows, _seeds(homes, weights, labels, len(rows)), None)


def _evenly_by_class(labels: Labels, count: int) -> Vector:
    """Up to `count` labelled rows, of which a rare class gets as many as a common one."""
    order, counts = np.argsort(labels.codes, kind="stable"), labels.counts
    classes = np.split(labels.rows[order], np.cumsum(counts)[:-1])
    most = len(order) if len(order) <= count else max(1, count // len(classes))
    return np.sort(np.concatenate([rows[:: -(-len(rows) // most)] for rows in classes]))


def _seeds(homes: Vector, weights: Vector, labels: Labels, n_nodes: int) -> Matrix:
    seeds = np.zeros((n_nodes, len(labels.classes)))
    np.add.at(seeds, (homes, labels.codes), weights)
    if not seeds.any():
        raise ValueError("The labelled rows have no weight.")
    return seeds


def _listed(arrays: Piece) -> list[Vector]:
    return [arrays[0]]


def _weights(block: Block, labels: Labels) -> list[Vector]:
    return [block.weights_or_ones()[labels.within(block)[0]]]


def _homes(block: Block, labels: Labels, index: Lookup) -> list[Vector]:
    places, _ = labels.within(block)
    if not len(places):
        return [places]
    return [neighbours_of(index, 1, canonical(take_rows(block.values, places)))[1][:, 0]]
