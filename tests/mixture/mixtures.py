"""Rows from known mixtures, and starts that scikit-learn can share."""

import numpy as np
import pytest

no_warnings = pytest.mark.filterwarnings("error")
unconverged = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def correlated(n_rows=3000, n_columns=5, n_components=4, spread=1.5, seed=0, weights=None):
    """Rows, their components and the means, of Gaussians that each have a shape of their own."""
    random = np.random.default_rng(seed)
    means = spread * random.standard_normal((n_components, n_columns))
    shapes = random.standard_normal((n_components, n_columns, n_columns)) / n_columns**0.5
    labels = random.choice(n_components, n_rows, p=weights)
    rows = random.standard_normal((n_rows, n_columns))
    for k in range(n_components):
        rows[labels == k] = means[k] + rows[labels == k] @ (np.eye(n_columns) + shapes[k] / 2)
    return rows, labels, means


def start_at(means, covariance_type, variance=1.0):
    """The parameters of a whole start with equal weights and round components."""
    k, d = np.shape(means)
    precisions = {
        "full": np.tile(np.eye(d), (k, 1, 1)),
        "tied": np.eye(d),
        "diag": np.ones((k, d)),
        "spherical": np.ones(k),
    }
    return {
        "n_components": k,
        "covariance_type": covariance_type,
        "weights_init": np.full(k, 1 / k),
        "means_init": means,
        "precisions_init": precisions[covariance_type] / variance,
    }


def variances_of(model):
    """The variances, in a shape that broadcasts to (components, columns)."""
    if model.covariance_type in ("full", "tied"):
        return np.diagonal(model.covariances_, axis1=-2, axis2=-1)
    return model.covariances_.reshape(len(model.means_), -1)


def assert_same_attributes(model, other, names, tolerance):
    for name in names.split():
        expected = np.asarray(getattr(other, name))
        assert np.shape(getattr(model, name)) == expected.shape, name
        atol = tolerance * np.abs(expected).max()
        np.testing.assert_allclose(getattr(model, name), expected, 0, atol, err_msg=name)
