import itertools
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestCentroid

import dunsup as du
from dunsup.engine import settings
from dunsup.semi_supervised.kmeans import constraints, placing
from dunsup.semi_supervised.kmeans.constraints import Contradiction
from tests.rows import (
    after_iterations,
    assert_same_bits,
    blobs,
    computed,
    in_blocks,
    interrupt,
    reads,
)

LAYOUTS = {
    "numpy": np.asarray,
    "sparse": scipy.sparse.csr_array,
    "array": lambda X: da.from_array(X, chunks=(70, -1)),
    "frame": lambda X: dd.from_pandas(pd.DataFrame(X), npartitions=3),
    "unknown lengths": lambda X: in_blocks(X, 7, known=False),
}
layouts = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def separate_groups(n_groups, n_rows=600):
    random = np.random.default_rng(0)
    truth = random.integers(n_groups, size=n_rows)
    return 12 * np.eye(n_groups)[truth] + random.standard_normal((n_rows, n_groups)), truth


def pairs_by(truth, count, seed=0):
    pairs = np.random.default_rng(seed).integers(len(truth), size=(count, 2))
    are_alike = truth[pairs[:, 0]] == truth[pairs[:, 1]]
    return {"must_link": pairs[are_alike], "cannot_link": pairs[~are_alike]}


def holds(labels, must_link=(), cannot_link=()):
    return all(labels[a] == labels[b] for a, b in must_link) and all(
        labels[a] != labels[b] for a, b in cannot_link
    )


def assert_describes(model, X, labels, weights):
    means = [np.average(X[labels == i], 0, weights[labels == i]) for i in range(labels.max() + 1)]
    np.testing.assert_allclose(model.cluster_centers_, means, atol=1e-9)
    np.testing.assert_allclose(model.cluster_sizes_, np.bincount(labels, weights))
    squares = np.square(X - model.cluster_centers_[labels]).sum(axis=1)
    assert model.inertia_ == pytest.approx(squares @ weights)


@layouts
def test_seeded_steps_are_those_of_the_textbook(layout):
    X, weights = blobs(spread=1), np.arange(600) % 4 + 0.1
    y = np.where(np.arange(600) % 7, -1, np.arange(600) % 3)
    labels, before = y, None
    while not np.array_equal(labels, before):
        centres = [np.average(X[labels == i], 0, weights[labels == i]) for i in range(3)]
        labels, before = np.where(y < 0, cdist(X, centres).argmin(axis=1), y), labels
    with settings.override(block_size=6000):
        model = du.SeededKMeans(tol=0).fit(layout(X), y, weights)
        np.testing.assert_array_equal(computed(model.labels_), labels)
    assert_describes(model, X, labels, weights)


def test_with_every_row_labelled_it_is_the_nearest_centroid():
    X, y = blobs(spread=1), np.array(["b", "a", "c"])[np.arange(600) % 3]
    model, expected = du.SeededKMeans().fit(X, y), NearestCentroid().fit(X, y)
    np.testing.assert_allclose(model.cluster_centers_, expected.centroids_)
    assert model.predict(X).tolist() == expected.predict(X).tolist()
    assert model.labels_.tolist() == y.tolist()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    ("classes", "names"),
    [([7, 3], [3, 7, 8, 9]), (["cluster_2", "a"], ["a", "cluster_2", "cluster_3", "cluster_4"])],
)
def test_further_clusters_find_the_groups_without_labels(classes, names, metric):
    X, truth = separate_groups(4)
    y = {int(np.argmax(truth == group)): name for group, name in enumerate(classes)}
    model = du.SeededKMeans(4, metric=metric, random_state=0).fit(in_blocks(X, 3), y)
    labels = computed(model.labels_)
    assert model.cluster_labels_.tolist() == names
    assert adjusted_rand_score(labels, truth) == 1
    assert [labels[row] for row in y] == classes
    assert labels.tolist() == model.predict(X).tolist()


def test_classes_that_cannot_have_a_centre_are_refused():
    with pytest.raises(ValueError, match="n_clusters is 2, and the labels have 3 classes"):
        du.SeededKMeans(2).fit(blobs(), {0: 0, 1: 1, 2: 2})
    with pytest.raises(ValueError, match='class "a" have zero weight'):
        du.SeededKMeans().fit(blobs(), {0: "a", 1: "b"}, np.arange(600))


@pytest.mark.parametrize("init", ["k-means||", "random"])
def test_with_no_pairs_it_is_k_means(init):
    X, parameters = blobs(spread=1), {"n_clusters": 6, "init": init, "random_state": 0}
    model = du.ConstrainedKMeans(**parameters).fit(X, must_link=[])
    assert_same_bits(model, du.KMeans(**parameters).fit(X))


@layouts
def test_pairs_hold_across_blocks_against_the_geometry(layout):
    X, weights = blobs(), np.arange(600) % 4 / 3
    pairs = pairs_by(np.arange(600) % 3, 500)
    with settings.override(block_size=6000):
        model = du.ConstrainedKMeans(3, tol=0, random_state=0)
        labels = model.fit_predict(layout(X), sample_weight=weights, **pairs)
        assert isinstance(labels, np.ndarray) == (layout in (np.asarray, scipy.sparse.csr_array))
        labels = computed(labels)
    assert holds(labels, **pairs)
    assert model.n_iter_ < 50
    assert_describes(model, X, labels, weights)
    free = np.setdiff1d(np.arange(600), np.concatenate(list(pairs.values())))
    np.testing.assert_array_equal(labels[free], model.predict(X)[free])


def test_true_pairs_improve_the_clusters():
    random = np.random.default_rng(0)
    truth = random.integers(4, size=1000)
    X = 2 * np.eye(4)[truth] + random.standard_normal((1000, 4))
    scores = [
        adjusted_rand_score(truth, du.ConstrainedKMeans(4, random_state=0).fit_predict(X, **pairs))
        for pairs in ({}, pairs_by(truth, 2000), pairs_by(truth, 8000))
    ]
    assert scores[0] + 0.2 < scores[1] < 0.99 < scores[2]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_small_sets_of_pairs_are_solved_or_refused_as_brute_force_says():
    random, n_refused = np.random.default_rng(0), 0
    for k in [1] * 5 + [2, 3] * 40:
        X, everything = random.random((7, 2)), np.array(list(itertools.product(range(k), repeat=7)))
        pairs = random.permutation(list(itertools.combinations(range(7), 2)))
        must, cannot = np.split(pairs[: random.integers(2, 5 * k)], [random.integers(3)])

        def is_possible(must, cannot, colours=everything.T):
            together = [colours[ends[:, 0]] == colours[ends[:, 1]] for ends in (must, cannot)]
            return (together[0].all(axis=0) & ~together[1].any(axis=0)).any()

        try:
            model = du.ConstrainedKMeans(k, init=X[:k]).fit(X, must_link=must, cannot_link=cannot)
        except Contradiction as clash:
            n_refused += 1
            assert not is_possible(clash.must_link, clash.cannot_link)
            assert {*map(tuple, clash.must_link)} <= {*map(tuple, must)}
            assert {*map(tuple, clash.cannot_link)} <= {*map(tuple, cannot)}
            for spared in range(len(clash.cannot_link) if clash.n_clusters else 0):
                assert is_possible(clash.must_link, np.delete(clash.cannot_link, spared, axis=0))
        else:
            assert holds(model.labels_, must, cannot)
    assert 20 < n_refused < 60


@pytest.mark.parametrize("closed", [False, True])
def test_a_long_chain_of_cannot_links_gets_its_better_colouring(closed):
    random = np.random.default_rng(0)
    order = random.permutation(20_000)
    X = random.standard_normal((20_000, 2))
    X[order[::2]] += 1
    pairs = np.c_[order, np.roll(order, -1)][: None if closed else -1]
    model = du.ConstrainedKMeans(2, init=[[0, 0], [1, 1]])
    labels = model.fit_predict(X, cannot_link=random.permutation(pairs))
    np.testing.assert_array_equal(labels[order], np.resize([1, 0], 20_000))


def test_a_hidden_colouring_that_backtracking_misses_is_found(monkeypatch):
    monkeypatch.setattr(constraints, "_EFFORT", 100_000)
    cannot = pairs_by(np.arange(2000) % 3, 15_000)["cannot_link"]
    assert constraints.Constraints.of(None, cannot).colouring(3) is None
    labels = du.ConstrainedKMeans(3, random_state=0).fit_predict(blobs(2000), cannot_link=cannot)
    assert holds(labels, cannot_link=cannot)


def test_pairs_that_are_too_tangled_are_refused(monkeypatch):
    monkeypatch.setattr(constraints, "_EFFORT", 100_000)
    monkeypatch.setattr(placing, "_LAST_RESORT", 100_000)
    cannot = pairs_by(np.arange(600), 6000)["cannot_link"]
    with pytest.raises(ValueError, match="too tangled"):
        du.ConstrainedKMeans(5).fit(blobs(), cannot_link=cannot)


def test_a_contradiction_names_its_pairs_before_a_read(tmp_path):
    with pytest.raises(Contradiction) as caught:
        du.ConstrainedKMeans(3).fit(
            in_blocks(blobs(), 3, log=tmp_path),
            must_link=[(1, 300), (300, 599), (300, 4), (8, 9)],
            cannot_link={(8, 1), (599, 1)},
        )
    clash = pickle.loads(pickle.dumps(caught.value))
    assert "cannot-link (599, 1) with must-link (300, 599), (1, 300)." in str(clash)
    assert "cannot-link (id599, id1) with" in clash.worded("id{}".format)
    assert (clash.rows.tolist(), reads(tmp_path)) == ([1, 300, 599], [])


def test_a_cluster_is_not_left_empty_when_every_row_is_linked():
    X, rows = blobs(), np.arange(600)
    labels = du.ConstrainedKMeans(3, random_state=0).fit_predict(X, must_link=np.c_[rows, rows % 3])
    assert adjusted_rand_score(labels, rows % 3) == 1


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([(0, 600)], "row 600, but there are 600 rows"),
        ([(0, -1)], "has -1"),
        ([(0, 1.5)], "has 1.5"),
        ([(0, np.nan)], "has nan"),
        ([0, 1], "pairs of row numbers"),
        ([(0, 1), (2,)], "pairs of row numbers"),
        ([("a", "b")], "pairs of row numbers"),
        ([(5, 5)], r"cannot-link \(5, 5\)"),
    ],
)
def test_bad_pairs_are_refused(pairs, message):
    with pytest.raises(ValueError, match=message):
        du.ConstrainedKMeans(3).fit(blobs(), cannot_link=pairs)


@pytest.mark.parametrize(
    ("model", "guidance"),
    [
        (du.SeededKMeans(5, tol=0, random_state=0), {"y": {0: 0, 1: 1, 599: 0}}),
        (du.ConstrainedKMeans(3, tol=0, random_state=0), pairs_by(np.arange(600) % 3, 700)),
    ],
)
def test_a_resumed_fit_has_the_same_labels(model, guidance, tmp_path):
    X = blobs(spread=0.5)
    expected = pickle.loads(pickle.dumps(model.fit(X, **guidance)))
    with settings.override(checkpoint_directory=tmp_path, checkpoint_interval="0s"):
        with pytest.raises(KeyboardInterrupt), after_iterations(3, interrupt):
            model.fit(X, **guidance)
        assert_same_bits(model.fit(X, **guidance), expected)
