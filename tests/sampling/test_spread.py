import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist

from dunsup.engine import Block
from dunsup.numerics.arrays import canonical
from dunsup.sampling.spread import spread_rows, spread_within
from tests.rows import blobs


@pytest.mark.parametrize("layout", [np.asarray, np.float32, scipy.sparse.csr_array])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_the_rows_are_those_of_greedy_k_means_plus_plus(layout, offset):
    X, weights = np.round(8 * np.maximum(blobs(301, 9), 0)) + offset, np.arange(301) % 5 / 3
    random, squares, expected = np.random.default_rng(0), np.full(301, np.inf), []
    for n_candidates in [1] + [8] * 11:
        totals = np.cumsum(weights * squares if expected else weights)
        drawn = np.searchsorted(totals, random.random(n_candidates) * totals[-1], "right")
        after = np.minimum(squares, cdist(X[drawn], X, "sqeuclidean"))
        squares = after[best := np.argmin(after @ weights)]
        expected.append(X[drawn[best]])
    points, cost = spread_rows(Block(canonical(layout(X)), weights), 12, np.random.default_rng(0))
    np.testing.assert_array_equal(points, expected)
    assert cost == pytest.approx(squares @ weights)


def test_each_cell_gets_as_many_rows_as_it_has_groups():
    groups = np.repeat(np.arange(45), 10)
    X = 100 * np.eye(45)[groups] + blobs(450, 45, 1, spread=0)
    cells = np.split(np.arange(450), [10, 10, 50])
    points = spread_within(Block(canonical(X)), cells, 45, np.random.default_rng(0))
    assert sorted(points.argmax(axis=1)) == list(range(45))
