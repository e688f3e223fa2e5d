import numpy as np
import pytest
import scipy.sparse
from scipy.spatial import KDTree

from dunsup.engine.inputs import as_dataset, weighted
from dunsup.sampling.landmarks import landmarks
from tests.rows import blobs, in_blocks


def cost(rows, chosen):
    return np.square(KDTree(chosen).query(rows)[0]).mean()


def test_landmarks_are_distinct_rows_that_serve_better_than_random_ones():
    rows = blobs(30_000, 3)
    chosen = landmarks(as_dataset(rows), 300, 0)
    assert len(np.unique(chosen, axis=0)) == 300
    assert cost(chosen, rows) == 0
    assert cost(rows, chosen) < 0.75 * cost(rows, rows[:300])


@pytest.mark.parametrize("spread", [0, 1])
def test_a_few_far_rows_get_landmarks(spread):
    rows = spread * blobs(200_000, 2)
    rows[[5, 70_000, 199_999]] = [[1e3, 0], [0, 1e3], [-1e3, 0]]
    assert (abs(landmarks(as_dataset(rows), 20, 0)).max(axis=1) == 1e3).sum() == 3


def test_blocks_and_sparse_rows_change_nothing():
    rows = blobs(10_000)
    expected = landmarks(as_dataset(rows), 50, 1)
    for data in in_blocks(rows, [10, 0, 9000, 990]), as_dataset(scipy.sparse.csr_array(rows)):
        np.testing.assert_array_equal(landmarks(data, 50, 1), expected)


def test_copies_and_rows_of_no_weight_give_no_more_landmarks():
    rows = np.repeat(blobs(7) + 0.1, 30, axis=0)
    chosen = landmarks(weighted(as_dataset(rows), np.arange(210) >= 30), 50, 0)
    np.testing.assert_array_equal(chosen, rows[30::30])
