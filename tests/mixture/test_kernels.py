import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import entr, logsumexp
from scipy.stats import multivariate_normal

from dunsup.engine import Block
from dunsup.mixture.covariances import Form, factors_of, plus_variances
from dunsup.mixture.density import Density
from dunsup.mixture.statistics import expected_statistics
from dunsup.numerics.arrays import canonical, read_only
from tests.mixture.mixtures import correlated


def density_at(means, name):
    random = np.random.default_rng(1)
    shape = Form(name).shape(*means.shape)
    roots = random.standard_normal(shape) / 2
    spreads = roots**2 if name == "diag" else roots @ roots.mT / means.shape[1]
    covariances = plus_variances(spreads, np.ones(1))
    weights = random.dirichlet(np.ones(len(means)))
    return Density(np.log(weights), means, covariances, factors_of(covariances))


def textbook_e_step(rows, density):
    covariances = np.broadcast_to(
        density.covariances, (len(density.means), *density.covariances.shape[1:])
    )
    gaussians = map(multivariate_normal, density.means, covariances)
    scores = np.column_stack([g.logpdf(rows) for g in gaussians]) + density.log_weights
    log_densities = logsumexp(scores, axis=1)
    return np.exp(scores - log_densities[:, None]), log_densities


@given(
    n_rows=st.sampled_from([1, 31, 33, 700, 4500]),
    n_columns=st.sampled_from([1, 2, 3, 7, 8, 9, 21]),
    n_components=st.sampled_from([1, 2, 5, 9]),
    spread=st.sampled_from([0.3, 6]),
    name=st.sampled_from(["full", "tied", "diag"]),
    dtype=st.sampled_from([np.float32, np.float64]),
    weighted=st.booleans(),
)
def test_the_kernels_equal_the_textbook(
    n_rows, n_columns, n_components, spread, name, dtype, weighted
):
    rows, _, means = correlated(n_rows, n_columns, n_components, spread)
    rows, density = canonical(rows.astype(dtype)), density_at(means, name)
    weights = read_only(1e40 * ((np.arange(n_rows) + 1) % 3)) if weighted else None
    block, scorer = Block(rows, weights), density.for_rows(dtype)
    shares, log_densities = textbook_e_step(rows, density)
    close = {"rtol": (error := 300 * np.finfo(dtype).eps), "atol": error}
    np.testing.assert_allclose(scorer.probabilities(rows), shares, **close)
    np.testing.assert_allclose(scorer.log_densities(rows), log_densities, **close)
    np.testing.assert_array_equal(scorer.labels(rows), shares.argmax(axis=1))

    found, total = expected_statistics(block, density), block.weights_or_ones().sum()
    weights = block.weights_or_ones() / total
    masses = weights[:, None] * shares
    np.testing.assert_allclose(found.weights / total, masses.sum(axis=0), **close)
    np.testing.assert_allclose(found.log_likelihood / total, weights @ log_densities, **close)
    np.testing.assert_allclose(found.entropy / total, weights @ entr(shares).sum(axis=1), **close)
    gaps = rows - found.means[:, None]
    np.testing.assert_allclose(np.einsum("nk,kni->ki", masses, gaps), 0, atol=error)
    expected = np.einsum("nk,kni,knj->kij", masses, gaps, gaps)
    if name == "tied":
        np.testing.assert_allclose(found.covariances[0], expected.sum(axis=0), **close)
    else:
        expected = expected.diagonal(axis1=1, axis2=2) if name == "diag" else expected
        np.testing.assert_allclose(found.covariances.T * masses.sum(axis=0), expected.T, **close)


@pytest.mark.parametrize("name", ["full", "diag"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_rows_bits_do_not_depend_on_its_neighbours(name, dtype):
    rows, _, means = correlated(5000, 9)
    rows, scorer = canonical(rows.astype(dtype)), density_at(means, name).for_rows(dtype)
    for result in scorer.labels, scorer.probabilities, scorer.log_densities:
        whole = result(rows)
        for part in slice(4999, None), slice(3, 2100), slice(None, None, -7):
            np.testing.assert_array_equal(result(canonical(rows[part])), whole[part])


@pytest.mark.parametrize("name", ["full", "diag"])
@pytest.mark.parametrize("distance", [1e5, 1e30, 3e38])
def test_a_far_row_has_finite_results(name, distance):
    scorer = density_at(correlated()[2], name).for_rows(np.float32)
    rows = canonical(np.float32([[distance, -distance, 0, distance, 1]]))
    assert scorer.probabilities(rows).sum() == pytest.approx(1)
    assert -np.inf < scorer.log_densities(rows)[0] < -1e9


def test_a_rare_component_keeps_the_rows_that_barely_belong_to_it():
    rows = canonical(np.random.default_rng(0).standard_normal((4000, 2), np.float32))
    density = density_at(np.array([[0.0, 0], [1, 1]]), "full")
    density = density._replace(log_weights=np.log([1, 1e-9]))
    found, (shares, _) = expected_statistics(Block(rows), density), textbook_e_step(rows, density)
    np.testing.assert_allclose(found.weights, shares.sum(axis=0), rtol=1e-5)
    np.testing.assert_allclose(found.means[1], np.average(rows, 0, shares[:, 1]), rtol=1e-5)
