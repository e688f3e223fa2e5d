import numpy as np
import pytest
from sklearn.datasets import make_low_rank_matrix

import dunsup as du
from dunsup.engine import settings

GENERATORS = {
    "blobs": lambda **options: du.make_blobs(30_000, 7, **options)[0],
    "labels": lambda **options: du.make_blobs(30_000, 7, **options)[1],
    "low rank": lambda **options: du.make_low_rank(30_000, 7, **options),
}


@pytest.mark.parametrize("make", GENERATORS.values(), ids=GENERATORS)
def test_values_follow_the_seed_and_not_the_blocks_or_the_scheduler(make, on_cluster):
    values = make(random_state=1).compute()
    with settings.override(block_size=50_001), on_cluster():
        data = make(random_state=1)
        assert len(data.lengths()) > 2
        np.testing.assert_array_equal(data, values)
    assert not np.array_equal(make(random_state=2), values)


@pytest.mark.parametrize("dtype", [np.float32, "float64"])
def test_blobs_lie_around_their_centres(dtype):
    X, y, centres = du.make_blobs(
        60_000, 40, centers=30, center_std=2, dtype=dtype, random_state=0, return_centers=True
    )
    noise = X.compute() - centres[y.compute()]
    assert noise.dtype == dtype
    assert centres.std() == pytest.approx(2, rel=0.06)
    np.testing.assert_allclose(np.cov(noise.T), np.eye(40), atol=0.03)
    np.testing.assert_allclose(np.bincount(y), 2000, rtol=0.1)
    assert len(np.unique(noise, axis=0)) == len(noise)


def test_given_centres_and_spreads():
    X, y = map(
        np.asarray, du.make_blobs(20_000, centers=[[0], [50]], cluster_std=[1, 3], random_state=0)
    )
    found = [(X[y == label].mean(), X[y == label].std()) for label in (0, 1)]
    np.testing.assert_allclose(found, [(0, 1), (50, 3)], atol=0.1)


def test_low_rank_has_the_spectrum_of_scikit_learns():
    options = {"effective_rank": 4, "tail_strength": 0.1, "random_state": 0}
    expected = np.linalg.svdvals(make_low_rank_matrix(100, 20, **options))
    found = np.linalg.svdvals(du.make_low_rank(100_000, 20, **options).compute())
    np.testing.assert_allclose(found / np.sqrt(100_000), expected, rtol=0.02)


def test_any_size_is_lazy():
    assert du.make_blobs(10**10, 32)[0].n_rows == 10**10


@pytest.mark.parametrize(
    "options", [{"n_samples": 0}, {"dtype": int}, {"cluster_std": [1, 2]}, {"centers": [1, 2]}]
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        du.make_blobs(**options)
