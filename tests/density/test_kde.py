import numpy as np
import pytest
import scipy.stats
import sklearn.neighbors
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

import dunsup as du
from dunsup.engine import settings
from tests.neighbours.distances import distances, rows_for, typical, unweighted
from tests.rows import blobs, in_blocks

LOG_KERNELS = {
    "gaussian": lambda u: -(u**2) / 2,
    "exponential": lambda u: -u,
    "tophat": lambda u: np.log(u < 1, dtype=float),
    "epanechnikov": lambda u: np.log(np.maximum(1 - u**2, 0)),
    "linear": lambda u: np.log(np.maximum(1 - u, 0)),
    "cosine": lambda u: np.log(np.where(u < 1, np.cos(np.pi / 2 * u), 0)),
}
METRICS = ["euclidean", "manhattan", "mahalanobis", "haversine", "haversine-km"]

pytestmark = pytest.mark.filterwarnings("ignore:divide by zero")


@pytest.mark.parametrize("kernel", LOG_KERNELS)
def test_densities_are_scikit_learns(kernel):
    X, queries = np.split(blobs(800, 3), [600])  # Its cosine kernel is off for even columns.
    ours, theirs = (
        kind(bandwidth=0.7, kernel=kernel).fit(X).score_samples(queries)
        for kind in (du.KernelDensity, sklearn.neighbors.KernelDensity)
    )
    np.testing.assert_allclose(np.exp(ours), np.exp(theirs), rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("kernel", LOG_KERNELS)
@pytest.mark.parametrize(
    ("metric", "n_columns"), [*((metric, 2) for metric in METRICS), ("euclidean", 20)]
)
def test_sums_are_those_of_brute_force(kernel, metric, n_columns):
    X, queries = np.split(rows_for(metric, n_columns, 600), [500])
    X[:200], weights = X[0], np.arange(500) % 3 / 7
    all_distances = distances(metric, queries, X)
    bandwidth = typical(all_distances[:, 200:], 15)
    model = du.KernelDensity(bandwidth=bandwidth, kernel=kernel, metric=metric)
    model.set_params(metric_params=unweighted(metric, X))
    with settings.override(block_size="4kB"):
        found = model.fit(in_blocks(X, 3), sample_weight=weights).score_samples(queries)
    expected = logsumexp(LOG_KERNELS[kernel](all_distances / bandwidth), b=weights, axis=1)
    np.testing.assert_allclose(found - found.max(), expected - expected.max(), atol=1e-8)
    assert [model.score_samples(row[None])[0] for row in queries[:5]] == found[:5].tolist()


@pytest.mark.parametrize("kernel", LOG_KERNELS)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "mahalanobis", "haversine-km"])
def test_the_density_integrates_to_one_and_samples_follow_it(kernel, metric):
    bandwidth, area = (111.195, 111.195**2) if metric == "haversine-km" else (1, 1)
    parameters = {"V": [[1, 0.3], [0.3, 0.5]]} if metric == "mahalanobis" else None
    model = du.KernelDensity(
        bandwidth=bandwidth, kernel=kernel, metric=metric, metric_params=parameters
    ).fit([[0, 0], [0, 1], [5, 5]], sample_weight=[3, 1, 0])
    side = np.linspace(-1, 1, 300) * {"exponential": 12, "gaussian": 6}.get(kernel, 2.1)
    grid = np.dstack(np.meshgrid(side, side)).reshape(-1, 2)
    masses = np.exp(model.score_samples(grid)) * area * (side[1] - side[0]) ** 2
    assert masses.sum() == pytest.approx(1, abs=0.015)
    drawn, expected = model.sample(40_000, random_state=0), np.cov(grid.T, aweights=masses)
    np.testing.assert_allclose(np.cov(drawn.T), expected, atol=0.04 * expected.max())
    np.testing.assert_allclose(drawn.mean(axis=0), [0, 0.25], atol=0.04)


@pytest.mark.parametrize("shift", [0, 1e5])
def test_far_queries_do_not_underflow(shift):
    X, queries = np.split(np.random.default_rng(0).normal(size=(550, 40)), [500])
    model = du.KernelDensity(bandwidth=0.1).fit(X)
    exponents = -cdist(queries + shift, X, "sqeuclidean") / 0.02
    expected = logsumexp(exponents, axis=1) - np.log(500) - 20 * np.log(0.02 * np.pi)
    np.testing.assert_allclose(model.score_samples(queries + shift), expected, rtol=1e-12)
    assert model.score(queries + shift) == pytest.approx(expected.sum())


@pytest.mark.parametrize("tolerance", [{"rtol": 0.1}, {"atol": 1e-3}])
def test_the_error_is_within_the_bound(tolerance):
    X = blobs(2000, 2)
    exact, model = (du.KernelDensity(bandwidth=0.3, **given).fit(X) for given in ({}, tolerance))
    density = np.exp(exact.score_samples(X + 1))
    errors = density - np.exp(model.score_samples(X + 1))
    assert errors.max() > 1e-9
    assert ((errors > -1e-15) & (errors <= model.atol + model.rtol * density)).all()


@pytest.mark.parametrize("rule", ["scott", "silverman"])
def test_rules_with_mahalanobis_are_scipys(rule):
    X = blobs() * [1, 1e4, 1e-4, 1, 1]
    model = du.KernelDensity(bandwidth=rule, metric="mahalanobis").fit(X)
    peer = scipy.stats.gaussian_kde(X.T, rule)
    assert model.bandwidth_ == pytest.approx(peer.factor, rel=1e-3)
    np.testing.assert_allclose(model.score_samples(X), peer.logpdf(X.T), atol=0.01)


@pytest.mark.parametrize("kernel", ["gaussian", "exponential"])
def test_held_out_likelihood_finds_the_bandwidth_that_suits_fresh_rows(kernel):
    X, fresh = np.split(1e-3 * blobs(2500, 2, 8, spread=20), [500])
    X = np.repeat(X, 2, axis=0)

    def score(bandwidth):
        return du.KernelDensity(bandwidth=bandwidth, kernel=kernel).fit(X).score(fresh)

    found = du.KernelDensity(bandwidth="likelihood", kernel=kernel).fit(X).bandwidth_
    assert score(found) > max(score(found / 1.5), score(found * 1.5), score("scott"))


def test_rows_and_queries_may_exceed_the_memory_limit():
    X = blobs(100_000, 2)
    model = du.KernelDensity(bandwidth=0.05, kernel="epanechnikov")
    expected = model.fit(X).score_samples(X)
    with settings.override(memory_limit="1MB", block_size="50kB"):
        found = model.fit(in_blocks(X, 40)).score_samples(in_blocks(X, 40))
        np.testing.assert_allclose(found.compute(), expected)


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({}, np.ones((9, 2)), "all the same"),
        ({"bandwidth": "likelihood"}, np.eye(3), "5 distinct"),
        ({"metric": "mahalanobis"}, blobs()[:, [0, 1, 0]], "singular"),
        ({"bandwidth": 1e-200}, np.eye(3), "from 1e-150"),
        ({"metric": "haversine"}, [[48.9, 2.3]], "haversine-km"),
    ],
)
def test_bad_input_is_refused_with_the_cause(parameters, X, message):
    with pytest.raises(ValueError, match=message):
        du.KernelDensity(**parameters).fit(X)
