"""Rows drawn from a kernel density: a training row by its weight, and a step away from it."""

from __future__ import annotations

import numpy as np

from dunsup.engine import Block, Dataset
from dunsup.neighbours.metrics import Space
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.sampling.draws import pick


def draw_rows(rows: Dataset, count: int, random: np.random.Generator) -> Matrix:
    """Independent draws of dense rows in proportion to their weights, in two passes."""
    rows.lengths()
    starts, weights = rows.sum(_weight_of_block)
    counts = random.multinomial(count, np.divide(weights, sum(weights)))
    seeds = random.integers(2**63, size=len(starts))
    plan = dict(zip(starts, zip(counts, seeds, strict=True), strict=True))
    return random.permutation(np.concatenate(rows.sum(_draw_in_block, plan)))


def stepped(rows: Matrix, lengths: Vector, space: Space, random: np.random.Generator) -> Matrix:
    """Each row moved by its length, in a direction that is uniform on the metric's sphere."""
    if space.is_on_sphere:
        return _stepped_on_sphere(rows, lengths / space.radius, space, random)
    norm = 1 if space.metric == "manhattan" else 2
    steps = (random.laplace if norm == 1 else random.normal)(size=rows.shape)
    steps *= (lengths / np.linalg.norm(steps, norm, axis=1))[:, None]
    return rows + (steps if space.whitening is None else steps @ np.linalg.inv(space.whitening))


def _stepped_on_sphere(
    places: Matrix, angles: Vector, space: Space, random: np.random.Generator
) -> Matrix:
    points = space.points(places)
    across = np.cross(points, random.normal(size=points.shape))
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    x, y, z = np.cos(angles) * points.T + np.sin(angles) * across.T
    moved = np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
    return moved if space.metric == "haversine" else np.degrees(moved)


def _weight_of_block(block: Block) -> tuple[list[int], list[float]]:
    return [block.start], [block.weights_or_ones().sum()]


def _draw_in_block(block: Block, plan: dict[int, tuple[int, int]]) -> list[Matrix]:
    count, seed = plan[block.start]
    rows = pick(block.weights_or_ones(), count, np.random.default_rng(seed))
    return [np.asarray(block.values[rows], np.float64)]
