import numpy as np
import pytest

from dunsup.engine import Schema
from dunsup.engine.inputs import as_dataset
from dunsup.numerics.arrays import read_only
from dunsup.numerics.projection import Projection
from dunsup.preprocessing.projecting import projecting


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_outputs", [1, 3, 8, 9, 16, 17, 32, 75])
def test_narrow_rows_get_their_own_images_and_a_gap_is_named(dtype, n_outputs):
    random = np.random.default_rng(0)
    X, matrix = random.normal(1000, size=(39, 5)).astype(dtype), random.normal(size=(5, n_outputs))
    centre, offset = X.mean(axis=0, dtype=np.float64), random.normal(size=n_outputs)
    images = projecting(
        Projection.of(matrix, dtype, centre=centre, offset=offset),
        *(Schema((width,), np.dtype(dtype)) for width in matrix.shape),
    )
    found = images.computed(as_dataset(X))
    np.testing.assert_allclose(
        found, (X - centre) @ matrix + offset, atol=100 * np.finfo(dtype).eps
    )
    for count in 1, 2, 4, 7:
        np.testing.assert_array_equal(images.function(read_only(X[-count:])), found[-count:])
    X[38, 4] = np.inf
    with pytest.raises(ValueError, match="row 38, column 4: the value is infinity"):
        images.computed(as_dataset(X))
