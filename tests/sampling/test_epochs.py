import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dunsup.engine.dealing import deal
from dunsup.engine.inputs import as_dataset
from dunsup.sampling.epochs import Epochs
from tests.rows import in_blocks, reads


def first_column(block):
    return block.values[:, 0]


def dealt(data, epochs, indices, seed=0):
    ends = np.cumsum(data.lengths())
    hands = [epochs.portion(index, seed).hand(ends, first_column) for index in indices]
    return deal(data, hands, hand_bytes=1, slack=0)


def numbered(n_rows):
    return np.arange(float(n_rows))[:, None]


@given(st.integers(9, 5000), st.integers(1, 9), st.integers(1, 12))
def test_an_epoch_has_each_row_once_whatever_the_blocks(n_rows, n_portions, n_blocks):
    epochs = Epochs(n_rows, n_portions, np.arange(3, n_rows, 7))
    portions = dealt(in_blocks(numbered(n_rows), n_blocks), epochs, range(n_portions))
    expected = np.setdiff1d(np.arange(n_rows), epochs.skipped)
    np.testing.assert_array_equal(np.sort(np.concatenate(portions)), expected)
    assert max(map(len, portions)) <= epochs.portion_rows
    np.testing.assert_equal(
        portions, dealt(as_dataset(numbered(n_rows)), epochs, range(n_portions))
    )


def test_a_portion_comes_from_all_over_the_rows_and_changes_with_the_epoch():
    data, epochs = in_blocks(numbered(100_000), 5), Epochs(100_000, 20, np.empty(0, int))
    (first,), (second,) = dealt(data, epochs, [3]), dealt(data, epochs, [3], seed=1)
    np.testing.assert_allclose(np.histogram(first, 10, (0, 100_000))[0], 500, rtol=0.1)
    assert len(np.intersect1d(first, second)) < len(first) / 5


def test_a_portion_opens_only_the_blocks_that_have_its_rows(tmp_path):
    data = in_blocks(numbered(200), 100, log=tmp_path)
    (rows,) = dealt(data, Epochs(200, 50, np.empty(0, int)), [0])
    assert reads(tmp_path) == sorted(set(rows // 2))


@pytest.mark.parametrize("cached", [False, True])
def test_a_cluster_deals_the_same_hands(on_cluster, cached):
    data = as_dataset(da.from_array(numbered(300_000), chunks=(50_000, 1)))
    data, epochs = data.cache() if cached else data, Epochs(300_000, 30, np.arange(9))
    expected = dealt(data, epochs, range(3))
    with on_cluster():
        np.testing.assert_equal(dealt(data, epochs, range(3)), expected)
