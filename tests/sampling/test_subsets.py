import numpy as np
import pytest
import scipy.sparse

from dunsup.engine import settings
from dunsup.engine.inputs import as_dataset, weighted
from dunsup.sampling.subsets import sampled, without_sample

ROWS = np.arange(1000.0)[:, None] * [1, -1]


def weights_of(data):
    return np.concatenate(data.sum(lambda block: [block.weights]))


@pytest.mark.parametrize("size", [1, 7, 333, 999])
def test_a_sample_has_one_row_of_each_run_whatever_the_blocks(size):
    whole = sampled(as_dataset(ROWS), size, 5).compute()
    edges = np.rint(np.arange(size + 1) * 1000 / size)
    assert ((edges[:-1] <= whole[:, 0]) & (whole[:, 0] < edges[1:])).all()
    with settings.override(block_size=500):
        np.testing.assert_array_equal(sampled(as_dataset(ROWS), size, 5).compute(), whole)
        sparse = sampled(as_dataset(scipy.sparse.csr_array(ROWS)), size, 5)
        np.testing.assert_array_equal(sparse.compute().toarray(), whole)


def test_the_seed_decides_and_too_large_a_sample_is_all_rows():
    data = as_dataset(ROWS)
    assert (sampled(data, 50, 0).compute() != sampled(data, 50, 1).compute()).any()
    assert sampled(data, 1000, 0) is data


def test_the_sample_takes_the_weight_that_the_rest_loses():
    with settings.override(block_size=500):
        data = weighted(as_dataset(ROWS), ROWS[:, 0] + 1)
        sample, rest = sampled(data, 100, 3), weights_of(without_sample(data, 100, 3))
    np.testing.assert_array_equal(weights_of(sample), np.flatnonzero(rest == 0) + 1)
    assert rest.sum() + weights_of(sample).sum() == 1000 * 1001 / 2
