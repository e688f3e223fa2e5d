import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from dunsup.numerics.arrays import canonical, read_only
from dunsup.numerics.projection import Projection

SHAPES = [(1, 1, 1), (100, 3, 2), (49, 256, 17), (300, 257, 48), (97, 600, 101)]


@pytest.fixture(params=SHAPES, ids=str)
def arrays(request):
    (n_rows, n_inputs, n_outputs), random = request.param, np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_inputs)) * (random.random((n_rows, n_inputs)) < 0.5)
    matrix = random.normal(size=(n_inputs, n_outputs)) / np.sqrt(n_inputs)
    return X, matrix, random.normal(size=n_inputs), random.normal(size=n_outputs)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(("dtype", "precision"), [("f4", "f4"), ("f4", "f8"), ("f8", "f8")])
def test_products_are_numpy_s_and_a_row_s_bits_are_its_own(arrays, sparse, dtype, precision):
    X, matrix, centre, offset = arrays
    X, kind = X.astype(dtype), scipy.sparse.csr_array if sparse else np.asarray
    project = Projection.of(matrix, precision, sparse=sparse, centre=centre, offset=offset)
    project, tolerance = pickle.loads(pickle.dumps(project)), 100 * np.finfo(precision).eps
    images = project.apply(canonical(kind(X)), precision)
    assert_allclose(images, (X - centre) @ matrix + offset, 0, tolerance)
    for rows in [slice(-1, None), slice(len(X) // 3, None)]:
        assert_array_equal(project.apply(canonical(kind(X[rows])), precision), images[rows])

    weights = read_only(np.linspace(1, 0, len(X)))
    for given, each in [(weights, weights), (None, np.ones(len(X)))]:
        back, sums = project.there_and_back(canonical(kind(X)), given)
        assert_allclose(back, (X - project.shift).T * each @ images, 0, tolerance * len(X))
        assert_allclose(sums, each @ images, 0, tolerance * len(X))


def test_a_triangular_matrix_gives_the_whole_product():
    X, matrix = np.random.default_rng(0).normal(size=(2, 300, 300))
    for triangle in [np.triu(matrix), np.triu(matrix, -1), np.tril(matrix)]:
        assert_allclose(
            Projection.of(triangle, float).apply(canonical(X)), X @ triangle, atol=1e-12
        )


def test_a_centre_that_float32_cannot_hold_is_subtracted_in_full():
    project = Projection.of(np.eye(1), np.float32, centre=np.array([1e4 + 1e-4]))
    assert_allclose(project.apply(canonical(np.float32([[1e4]]))), [[-1e-4]], rtol=1e-6)
