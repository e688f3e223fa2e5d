"""Non-negative least squares by coordinate descent, with a row in each lane.

Each row x minimises `x @ gram @ x / 2 - target @ x + l1 * sum(x)`. A sweep sets one coordinate
after another to its best value. Over all rows, that is a step of HALS.
"""

from typing import Any

import numpy as np

from dunsup.numerics.arrays import Array, Matrix, Vector, read_only
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.simd import (
    aligned_zeros,
    fma,
    lane_count,
    lanes_of,
    load,
    splat,
    store,
    where_less,
)

# A sweep costs far less than the products that it starts from, so they come in rounds.
_SWEEPS_A_ROUND = 4
# A row is solved when a round moves it by less than this share of its length.
_LEAST_MOVE = 1e-8


def swept(start: Matrix, targets: Matrix, gram: Matrix, l1: float, n_rounds: int) -> Matrix:
    """The rows after up to `n_rounds`, in the type of `targets`. Each depends on itself alone."""
    diagonal, dtype = gram.diagonal(), targets.dtype
    is_idle = diagonal <= np.finfo(dtype).tiny
    inverses = 1 / np.where(is_idle, np.inf, diagonal)
    coupling = -gram * inverses[:, None]
    # A coordinate that has no effect keeps its value, if that is free, and so may be of use again.
    np.fill_diagonal(coupling, is_idle & (l1 == 0))
    coupling, inverses, diagonal = (
        np.array(each, dtype, order="C") for each in (coupling, inverses, diagonal)
    )
    tiles = aligned_zeros((3, len(gram), 4 * lanes_of(dtype)), dtype)
    result = np.empty(targets.shape, dtype)
    start = read_only(start.astype(dtype, copy=False))
    _solve(
        start,
        read_only(targets),
        coupling,
        inverses,
        diagonal,
        dtype.type(l1),
        n_rounds,
        tiles,
        result,
    )
    return result


@kernel
def _solve(
    start: Matrix,
    targets: Matrix,
    coupling: Matrix,
    inverses: Vector,
    diagonal: Vector,
    l1: float,
    n_rounds: int,
    tiles: Array,
    result: Matrix,
) -> None:
    (n_rows, size), (tile, before, goals) = start.shape, (tiles[0], tiles[1], tiles[2])
    height = tile.shape[1]
    moves, is_open = np.zeros(height), np.empty(height, np.bool_)
    for first in range(0, n_rows, height):
        count = n_open = min(height, n_rows - first)
        for i in range(count):
            is_open[i] = True
            for j in range(size):
                tile[j, i] = start[first + i, j]
                goals[j, i] = (targets[first + i, j] - l1) * inverses[j]
        for n_left in range(n_rounds - 1, -1, -1):
            for j in range(size if n_left else 0):
                for i in range(height):
                    before[j, i] = tile[j, i]
            for _ in range(_SWEEPS_A_ROUND):
                _sweep(tile, goals, coupling)
            if n_left:
                _set_excess_moves(before, tile, diagonal, moves)
            for i in range(count):
                if is_open[i] and (n_left == 0 or moves[i] <= 0):
                    is_open[i], n_open = False, n_open - 1
                    for j in range(size):
                        result[first + i, j] = tile[j, i]
            if n_open == 0:
                break


@inlined
def _sweep(tile: Matrix, goals: Matrix, coupling: Matrix) -> None:
    (size, height), zero = tile.shape, splat(tile, 0)
    for j in range(size):
        a, b, c, d = _row(goals, j)
        for other in range(size):
            factor, x = splat(tile, coupling[j, other]), _row(tile, other)
            a, b = fma(factor, x[0], a), fma(factor, x[1], b)
            c, d = fma(factor, x[2], c), fma(factor, x[3], d)
        for part, best in enumerate((a, b, c, d)):
            store(tile, j * height + part * lane_count(tile), where_less(zero, best, best, zero))


@inlined
def _row(tile: Matrix, j: int) -> Any:
    step = lane_count(tile)
    at = 4 * step * j
    return (
        load(tile, at),
        load(tile, at + step),
        load(tile, at + 2 * step),
        load(tile, at + 3 * step),
    )


@inlined
def _set_excess_moves(before: Matrix, after: Matrix, diagonal: Vector, moves: Vector) -> None:
    """Each row's squared move, less the least that counts."""
    for i in range(len(moves)):
        moves[i] = 0
    for j in range(len(diagonal)):
        for i in range(len(moves)):
            move, least = after[j, i] - before[j, i], _LEAST_MOVE * after[j, i]
            moves[i] += diagonal[j] * (move * move - least * least)
