"""Exact sparse codes, found by letting in one atom at a time. Only the Gram matrix is needed.

An atom's pull is its product with the row's residual. The code is the lasso's when the pull is
`alpha` times the code's sign for each atom in use, and no stronger for the others. Each step lets
in the atom that pulls hardest, and raises its code while those in use keep their pulls (the dual
method of Goldfarb and Idnani). One whose code comes to zero on the way leaves. With no `alpha` and
a limit on the atoms, that is orthogonal matching pursuit.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from dunsup.decomposition.dictionary.support import (
    Support,
    admit,
    dismiss,
    distance_from_span,
    solve,
)
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.numerics.masks import count_lanes, first_lane, less_mask
from dunsup.numerics.simd import (
    aligned_zeros,
    fma,
    lane_count,
    lanes_of,
    largest,
    load,
    splat,
    store,
    where_less,
)

STRIDE = 4 * lanes_of(np.float64)
"""Vectors with a value for each atom are padded to a multiple of this."""

# A pull that exceeds alpha by less than this share of the row's strongest is rounding.
_ROUNDING = 1e-13


class Pursuit(NamedTuple):
    """When a row's code is finished."""

    alpha: float
    most_atoms: int
    most_steps: int
    positive: bool
    by_least_angle: bool
    """Whether to follow least angle regression, and not to minimise at each step."""

    def codes(self, correlations: Matrix, gram: Matrix, rank: int) -> scipy.sparse.csr_array:
        """The codes of rows with these products with the atoms, which span at most `rank`."""
        n_rows, room = len(correlations), min(rank, self.most_atoms)
        data, indices = np.empty(n_rows * room), np.empty(n_rows * room, np.int32)
        indptr = np.zeros(n_rows + 1, np.int32)
        support, (pulls, slopes) = Support.for_up_to(room), aligned_zeros((2, gram.shape[1]), float)
        _pursue(correlations, gram, self, support, pulls, slopes, data, indices, indptr)
        entries = data[: indptr[-1]], indices[: indptr[-1]], indptr
        codes = scipy.sparse.csr_array(entries, (n_rows, len(gram)))
        # Of two codes that come to zero together only one leaves, and rounding decides the other.
        if self.positive:
            codes.data.clip(0, out=codes.data)
        codes.eliminate_zeros()
        return codes


@kernel
def _pursue(
    correlations: Matrix,
    gram: Matrix,
    pursuit: Pursuit,
    support: Support,
    pulls: Vector,
    slopes: Vector,
    data: Vector,
    indices: Vector,
    indptr: Vector,
) -> None:
    for row in range(len(correlations)):
        if pursuit.by_least_angle:
            count = _least_angle(correlations[row], gram, pursuit, support, pulls, slopes)
        else:
            count = _minimise(correlations[row], gram, pursuit, support, pulls)
        for i in range(count):
            place = indptr[row]
            for other in range(count):  # CSR wants the atoms in order.
                place += support.atoms[other] < support.atoms[i]
            data[place], indices[place] = support.codes[i], support.atoms[i]
        indptr[row + 1] = indptr[row] + count


@inlined
def _minimise(
    correlations: Vector, gram: Matrix, pursuit: Pursuit, support: Support, pulls: Vector
) -> int:
    """Leave a row's code in `support`, and return its number of atoms."""
    alpha, codes, signs = pursuit.alpha, support.codes, support.signs
    keeps_signs, count, least = alpha > 0 or pursuit.positive, 0, 0.0
    for _ in range(pursuit.most_steps):
        _subtract_rows(correlations, gram, support.atoms, codes, count, pulls)
        atom, pull = _strongest(pulls, pursuit.positive)
        least = max(least, _ROUNDING * pull)
        excess = pull - alpha
        # The atoms in use all pull alike, so if one of them is the strongest, the code is optimal.
        if not excess > least or _is_among(atom, support.atoms, count):
            break
        sign = np.sign(pulls[atom])
        support.atoms[count], codes[count], signs[count] = atom, 0.0, sign
        while True:
            distance = distance_from_span(support, count, gram)
            step, leaving = excess / distance if distance > 0 else np.inf, -1
            for i in range(count if keeps_signs else 0):
                fall = sign * signs[i] * support.solved[i]
                if fall > 0 and abs(codes[i]) < step * fall:
                    step, leaving = abs(codes[i]) / fall, i
            if step == np.inf:  # The atom adds nothing to the others but rounding.
                return count + (codes[count] != 0)
            for i in range(count):
                codes[i] -= sign * step * support.solved[i]
            codes[count] += sign * step
            if leaving < 0:
                break
            dismiss(support, count, leaving)
            count, excess = count - 1, max(0.0, excess - step * distance)
        admit(support, count, distance)
        count += 1
        if count == pursuit.most_atoms:
            break
    return count


@inlined
def _least_angle(
    correlations: Vector,
    gram: Matrix,
    pursuit: Pursuit,
    support: Support,
    pulls: Vector,
    slopes: Vector,
) -> int:
    """As `_minimise`. The pulls of the atoms in use fall together until another's is as strong."""
    atoms, codes, count = support.atoms, support.codes, 0
    _subtract_rows(correlations, gram, atoms, codes, 0, pulls)
    atom, pull = _strongest(pulls, False)
    least = _ROUNDING * pull
    while count < pursuit.most_atoms and pull > least:
        atoms[count], codes[count], support.signs[count] = atom, 0.0, np.sign(pulls[atom])
        distance = distance_from_span(support, count, gram)
        if distance == 0:
            break
        admit(support, count, distance)
        count += 1
        for i in range(count):
            support.given[i] = support.signs[i]
        solve(support, count)
        for j in range(len(slopes)):
            slopes[j] = 0.0
        _subtract_rows(slopes, gram, atoms, support.solved, count, slopes)
        step = pull
        for j in range(len(gram)):
            for sign in (1.0, -1.0):
                closing, gap = 1 + sign * slopes[j], pull - sign * pulls[j]
                # A copy of an atom in use keeps pace with it, and never joins.
                is_sooner = closing > 1e-9 and gap < step * closing
                if is_sooner and not _is_among(j, atoms, count):
                    step, atom = max(0.0, gap / closing), j
        for i in range(count):
            codes[i] += step * support.solved[i]
        for j in range(len(pulls)):
            pulls[j] += step * slopes[j]
        pull -= step
    return count


@inlined
def _subtract_rows(
    start: Vector, matrix: Matrix, rows: Vector, multiples: Vector, count: int, result: Vector
) -> None:
    """`result = start - multiples[:count] @ matrix[rows[:count]]`."""
    lanes, width = lane_count(start), len(start)
    for j in range(0, width, STRIDE):
        a, b = load(start, j), load(start, j + lanes)
        c, d = load(start, j + 2 * lanes), load(start, j + 3 * lanes)
        for i in range(count):
            times, at = splat(start, -multiples[i]), rows[i] * width + j
            a, b = fma(times, load(matrix, at), a), fma(times, load(matrix, at + lanes), b)
            c = fma(times, load(matrix, at + 2 * lanes), c)
            d = fma(times, load(matrix, at + 3 * lanes), d)
        store(result, j, a)
        store(result, j + lanes, b)
        store(result, j + 2 * lanes, c)
        store(result, j + 3 * lanes, d)


@inlined
def _strongest(pulls: Vector, positive: bool) -> tuple[int, float]:
    """The first atom with the strongest pull, and that strength, which is 0 if none pulls."""
    lanes, flip, most = lane_count(pulls), splat(pulls, 0 if positive else -1), splat(pulls, 0)
    for j in range(0, len(pulls), lanes):
        most = _greater(most, _greater(load(pulls, j), flip * load(pulls, j)))
    strongest = largest(most)
    for j in range(0, len(pulls), lanes):
        strengths = _greater(load(pulls, j), flip * load(pulls, j))
        weaker = less_mask(strengths, splat(pulls, strongest))
        if count_lanes(weaker) < lanes:
            return j + first_lane(~weaker), strongest
    return 0, 0.0


@inlined
def _greater(a: Any, b: Any) -> Any:
    return where_less(a, b, b, a)


@inlined
def _is_among(atom: int, atoms: Vector, count: int) -> bool:
    found = False
    for i in range(count):
        found |= atoms[i] == atom
    return found
