import numpy as np
import pytest
import scipy.sparse

from dunsup.engine import settings
from dunsup.engine.inputs import as_dataset, weighted
from dunsup.engine.joining import in_blocks_of


def weights_of(block):
    return [block.weights]


@pytest.mark.parametrize(
    ("least_bytes", "block_size", "n_blocks"),
    [(10**9, 10**9, 2), (5000, 10**9, 4), (10**9, 4000, 8), (1, 10**9, 32)],
)
def test_joined_blocks_hold_the_same_rows_within_the_block_size(least_bytes, block_size, n_blocks):
    rows, weights = scipy.sparse.csr_array(np.arange(1.0, 1921).reshape(320, 6)), np.arange(320.0)
    with settings.override(block_size=800):
        data = weighted(as_dataset(rows), weights)
    with settings.override(block_size=block_size):
        joined = in_blocks_of(data, least_bytes)
    assert len(joined.lengths()) == n_blocks
    assert (joined.compute() != rows).nnz == 0
    np.testing.assert_array_equal(np.concatenate(joined.sum(weights_of)), weights)
