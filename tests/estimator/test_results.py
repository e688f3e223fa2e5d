"""Results that are written in place, against those that are made block by block."""

import dask.array
import numpy as np
import pytest
import scipy.sparse

import dunsup as du
from dunsup.engine import settings
from dunsup.engine.inputs import as_dataset


def scrambled(rows):
    """The same CSR rows, with each row's entries backwards and in two halves."""
    row_of = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    order = np.lexsort([-rows.indices, row_of]).repeat(2)
    entries = rows.data[order] / 2, rows.indices[order], 2 * rows.indptr
    return scipy.sparse.csr_array(entries, rows.shape)


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, scrambled])
@pytest.mark.parametrize("model", [du.StandardScaler(), du.LogScaler([1]), du.TfidfTransformer()])
def test_sparse_results_have_their_own_memory_and_the_bits_of_lazy_ones(model, form):
    rows = scipy.sparse.random_array((300, 9), density=0.2, format="csr", rng=0)
    given = form(rows)
    with settings.override(block_size=500):
        result = model.fit(rows).transform(given)
        expected = model.transform(as_dataset(rows)).compute()
    np.testing.assert_array_equal(result.toarray(), expected.toarray())
    assert result.nnz == rows.nnz
    for ours, theirs in (result.data, given.data), (result.indices, given.indices):
        assert ours.flags.writeable
        assert not np.shares_memory(ours, theirs)


def test_a_chunk_of_a_dask_result_can_be_changed_without_changing_the_input():
    rows = np.ones((6, 2))
    result = du.ColumnWeighter(1.0).fit_transform(dask.array.from_array(rows, 3))
    result.to_delayed()[0, 0].compute()[:] = 0
    np.testing.assert_array_equal(result, np.ones((6, 2)))
