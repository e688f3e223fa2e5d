import tracemalloc

import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dunsup.engine import Schema, settings
from dunsup.engine.inputs import as_dataset
from dunsup.engine.pairs import pairs
from dunsup.numerics.arrays import require_finite
from tests.rows import blobs, in_blocks, reads

SUMS = Schema((), np.dtype(float))


def distance_sums(block, others):
    return sum(cdist(block.values, other.values).sum(axis=1) for other in others)


def test_every_row_meets_every_other_row_and_each_block_is_read_once(tmp_path):
    X, Y = blobs(60), blobs(90, seed=1)
    others = in_blocks(Y, [40, 0, 49, 1], log=tmp_path, known=False)
    found = pairs(in_blocks(X, [25, 0, 35], known=False), others, distance_sums, SUMS)
    assert reads(tmp_path) == []
    np.testing.assert_allclose(found.compute(), cdist(X, Y).sum(axis=1))
    assert reads(tmp_path) == [0, 1, 2, 3]


def test_the_bits_are_the_same_wherever_the_blocks_are(on_cluster):
    X = blobs(400)

    def results():
        with settings.override(block_size=4000):
            for data in as_dataset(X), as_dataset(da.from_array(X, (100, -1))), in_blocks(X, 4):
                yield pairs(data, data, distance_sums, SUMS).to_dask().compute()
                yield pairs(data, data.cache(), distance_sums, SUMS).compute()

    expected, *found = results()
    with on_cluster():
        found += results()
    for result in found:
        np.testing.assert_array_equal(result, expected)


def checked(block):
    require_finite(block.values)
    return block.start, block.values


def test_other_blocks_are_prepared_with_their_places():
    def last_starts(block, others):
        starts = [start for start, _ in others]
        assert starts == [start for start, _ in others] == [0, 20, 40]
        return np.full(block.n_rows, 40.0)

    X = blobs(60)
    found = pairs(in_blocks(X, 2), in_blocks(X, 3), last_starts, SUMS, prepare=checked)
    assert found.compute().tolist() == [40] * 60
    X[45, 2] = np.nan
    with pytest.raises(ValueError, match="row 45, column 2"):
        pairs(in_blocks(X, 2), as_dataset(X), last_starts, SUMS, prepare=checked).compute()


def test_memory_does_not_follow_the_other_rows():
    def first_values(block, others):
        return np.full(block.n_rows, sum(other.values[0, 0] for other in others))

    X = da.random.default_rng(0).random((60_000, 100), chunks=(1000, -1))
    with settings.override(block_size=800_000, memory_limit=8_000_000):
        data = as_dataset(X)
        tracemalloc.start()
        found = pairs(data, data, first_values, SUMS).to_dask().compute(num_workers=2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    np.testing.assert_allclose(found, X[::1000, 0].sum().compute())
    assert peak < X.nbytes / 3
