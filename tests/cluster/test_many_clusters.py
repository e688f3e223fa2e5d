import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from scipy.spatial.distance import cdist

import dunsup as du
from dunsup.cluster.assignment import Assignment
from dunsup.engine import settings
from dunsup.engine.inputs import as_dataset
from dunsup.engine.slot import Slot
from tests.rows import assert_same_bits, blobs, in_blocks


def test_every_step_is_scikit_learns():
    X = blobs(10_000, 20, 30, spread=1)
    expected = sklearn.cluster.KMeans(330, init=X[:330], n_init=1, tol=0).fit(X)
    model = du.KMeans(330, init=X[:330], tol=0).fit(X)
    assert model.n_iter_ == expected.n_iter_
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-9)


def test_the_bits_follow_neither_the_room_for_bounds_nor_the_scheduler(on_cluster, monkeypatch):
    rows = in_blocks(blobs(30_000, 2, spread=1), 6)

    def fit():
        with settings.override(block_size=80_000):
            return du.KMeans(700, max_iter=4, random_state=0).fit(rows)

    expected, roomy = fit(), Assignment(rows, 700).hint_bytes
    with on_cluster():
        assert_same_bits(fit(), expected)
    with settings.override(memory_limit=3_000_000):
        assert Assignment(rows, 700).hint_bytes <= 1_500_000 < roomy
        assert_same_bits(fit(), expected)
    monkeypatch.setattr(Slot, "take_hint", lambda *_: None)
    assert_same_bits(fit(), expected)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_the_defaults_find_hundreds_of_true_clusters_and_a_few_far_rows(layout):
    random = np.random.default_rng(0)
    centres = np.r_[6 * random.standard_normal((699, 16)), np.full((1, 16), 1e4)]
    truth = np.r_[np.repeat(np.arange(699), 140), 699, 699]
    X = centres[truth] + random.standard_normal((len(truth), 16))
    model = du.KMeans(700, random_state=0).fit(layout(X))
    assert len(set(cdist(model.cluster_centers_, centres).argmin(axis=1))) == 700


def test_fewer_distinct_rows_than_clusters_end_with_a_warning():
    with pytest.warns(Warning, match="Only 7 distinct"):
        model = du.KMeans(300, random_state=0).fit(np.repeat(blobs(7), 100, axis=0))
    assert model.inertia_ < 1e-20


def test_centres_that_outgrow_the_cache_give_the_same_labels():
    random, model = np.random.default_rng(0), du.KMeans(3000)
    model.cluster_centers_ = random.standard_normal((3000, 400))
    model.cluster_centers_[2900] = model.cluster_centers_[7]
    X = np.r_[random.standard_normal((99, 400)), model.cluster_centers_[7:8]]
    distances = cdist(X, model.cluster_centers_)
    np.testing.assert_array_equal(model.predict(X), distances.argmin(axis=1))
    assert model.score(as_dataset(X)) == pytest.approx(-np.square(distances.min(axis=1)).sum())


@pytest.mark.parametrize("kind", [du.KMeans, du.MiniBatchKMeans])
@pytest.mark.parametrize("n_clusters", [5, 300])
def test_cluster_i_stays_i_from_a_given_start(kind, n_clusters):
    X = blobs(20_000, 8, n_clusters, spread=20)
    earlier, model = du.KMeans(n_clusters, random_state=0).fit(X), kind(n_clusters, random_state=1)
    moves = model.fit_from(earlier, X[::-1] + 0.5)
    np.testing.assert_array_equal(model.labels_[::-1], earlier.labels_)
    np.testing.assert_allclose(np.median(moves.distances), 0.5 * 8**0.5, rtol=0.1)
    assert model.init == "k-means||"
