import numpy as np
import scipy.sparse

import dunsup as du
from dunsup.engine import settings
from tests.rows import blobs


def test_a_model_owns_even_rows_that_are_too_many_for_memory():
    X = blobs(40_000)
    queries = X[:20].copy()
    with settings.override(memory_limit="5MB", block_size="100kB"):
        model = du.NearestNeighbors(n_neighbors=1).fit(X)
        assert isinstance(model._rows_, du.Dataset)
        X += 100
        distances, numbers = model.kneighbors(queries)
    np.testing.assert_array_equal(distances, 0)
    np.testing.assert_array_equal(numbers[:, 0], np.arange(20))


def test_a_model_owns_sparse_rows():
    X = scipy.sparse.csr_array(blobs())
    queries, model = X[:20].copy(), du.NearestNeighbors(n_neighbors=1).fit(X)
    X.data += 100
    np.testing.assert_array_equal(model.kneighbors(queries)[0], 0)
