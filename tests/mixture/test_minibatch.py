import numpy as np
import pytest
import sklearn.mixture
from sklearn.exceptions import ConvergenceWarning

import dunsup as du
from tests.mixture.mixtures import (
    assert_same_attributes,
    correlated,
    no_warnings,
    start_at,
    unconverged,
)
from tests.rows import assert_same_bits, in_blocks

X, LABELS, MEANS = correlated(220_000)
TRAINING, HELD_OUT = X[:200_000], X[200_000:]


def best_score(rows, covariance_type="full", means=MEANS, held_out=HELD_OUT):
    model = du.GaussianMixture(**start_at(means, covariance_type), tol=1e-6)
    return model.fit(rows).score(held_out)


@no_warnings
@pytest.mark.parametrize("batch_size", [256, 8192])
def test_a_file_sorted_by_class_fits_as_well_as_batch_em(covariance_type, batch_size):
    rows = in_blocks(TRAINING[np.argsort(LABELS[:200_000], kind="stable")], 8)
    model = du.MiniBatchGaussianMixture(
        4, covariance_type=covariance_type, batch_size=batch_size, random_state=0
    ).fit(rows)
    assert model.converged_
    assert model.n_iter_ <= 4
    assert model.score(HELD_OUT) > best_score(TRAINING, covariance_type) - 0.001


@unconverged
def test_a_component_that_most_batches_lack_keeps_its_shape():
    weights = np.r_[2e-4, np.full(3, (1 - 2e-4) / 3)]
    rows, labels, means = correlated(1_000_000, spread=4, weights=weights)
    model = du.MiniBatchGaussianMixture(4, batch_size=1024, tol=0, max_iter=2, random_state=0)
    model.set_params(means_init=means)
    model, rare = model.fit(rows.astype(np.float32)), rows[labels == 0]
    assert model.weights_[0] == pytest.approx(len(rare) / len(rows), rel=0.3)
    ratios = np.linalg.eigvals(model.precisions_[0] @ np.cov(rare.T))
    assert 0.5 < ratios.min() < ratios.max() < 2


@unconverged
def test_a_batch_of_all_rows_is_batch_em(covariance_type):
    settings = start_at(X[:4], covariance_type) | {"reg_covar": 0.01, "tol": 0, "max_iter": 7}
    model = du.MiniBatchGaussianMixture(**settings).fit(X[:2000])
    peer = sklearn.mixture.GaussianMixture(**settings).fit(X[:2000])
    assert_same_attributes(model, peer, "weights_ means_ covariances_ lower_bounds_ n_iter_", 1e-10)


def test_max_iter_counts_epochs():
    model = du.MiniBatchGaussianMixture(4, batch_size=100, max_iter=2, tol=0, random_state=0)
    with pytest.warns(ConvergenceWarning, match="did not converge within max_iter=2"):
        model.fit(X[:51_200])
    assert (model.n_iter_, model.n_steps_, model.converged_) == (2, 1024, False)


def test_weights_count_as_rows():
    weights = np.where(LABELS[:200_000] == 0, 3.0, np.arange(200_000) % 2) * 1e-9
    model, batch = (
        kind(4, means_init=MEANS, tol=1e-4, random_state=0).fit(TRAINING, sample_weight=weights)
        for kind in (du.MiniBatchGaussianMixture, du.GaussianMixture)
    )
    assert_same_attributes(model, batch, "weights_ cluster_sizes_", 0.02)
    assert model.score(TRAINING, None, weights) > batch.score(TRAINING, None, weights) - 1e-4


@no_warnings
def test_a_stream_comes_near_batch_em(covariance_type):
    model = du.MiniBatchGaussianMixture(4, covariance_type=covariance_type, random_state=0)
    for batch in np.array_split(TRAINING, 100):
        model.partial_fit(batch)
    assert (model.n_steps_, model.n_rows_) == (100, 200_000)
    assert model.cluster_sizes_.sum() == pytest.approx(200_000)
    assert model.score(HELD_OUT) > best_score(TRAINING, covariance_type) - 0.002


@no_warnings
def test_a_stream_of_single_rows_does_not_collapse():
    model = du.MiniBatchGaussianMixture(4, random_state=0).partial_fit(X[:1000])
    before = model.score(HELD_OUT)
    for row in X[1000:1300]:
        model.partial_fit([row])
    assert model.score(HELD_OUT) > before - 0.1


def test_a_stored_model_goes_on_with_the_same_bits(tmp_path):
    model = du.MiniBatchGaussianMixture(4, random_state=0).fit(X[:5000])
    du.save(model, tmp_path / "model.zarr")
    loaded = du.load(tmp_path / "model.zarr")
    assert_same_bits(loaded.partial_fit(X[5000:6000]), model.partial_fit(X[5000:6000]))


def test_a_bad_batch_is_named_and_loses_nothing():
    model, other = (
        du.MiniBatchGaussianMixture(4, random_state=0).partial_fit(X[:1000]) for _ in range(2)
    )
    batch = X[:100].copy()
    batch[71, 2] = np.nan
    with pytest.raises(ValueError, match=r"row 71, column 2: .*NaN"):
        model.partial_fit(batch)
    assert_same_bits(model, other)
