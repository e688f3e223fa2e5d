import numpy as np
import pytest
import scipy.sparse.linalg
import sklearn.cluster
from scipy.sparse.csgraph import connected_components, laplacian
from sklearn.datasets import make_circles, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import dunsup as du
from dunsup.cli import main
from dunsup.cluster.spectral.embedding import spectrum
from dunsup.engine import settings
from dunsup.engine.progress import listening
from dunsup.neighbours.affinity import neighbour_graph
from dunsup.neighbours.metrics import Space
from tests.rows import blobs, computed, in_blocks


def fitted(X, n_clusters, **parameters):
    return du.SpectralClustering(n_clusters, random_state=0, **parameters).fit(X)


@pytest.mark.parametrize("name", ["jain", "atom", "chainlink", "lsun"])
def test_the_shapes_are_recovered_from_their_number_alone(name, shared_data):
    shape = np.load(shared_data / "shapes" / f"{name}.npz")
    model = fitted(shape["X"], shape["labels0"].max())
    assert model.exact_
    assert adjusted_rand_score(shape["labels0"], model.labels_) >= 0.9


RANDOM = np.random.default_rng(0)
GRAPHS = {
    "small": RANDOM.random((300, 2)),
    "flat": RANDOM.random((3000, 2)),
    "long": RANDOM.random((4000, 2)) * [1, 0.004],
    "grid": np.indices((100, 37)).reshape(2, -1).T * 1.0,
    "round": RANDOM.standard_normal((900, 10)),
    "in pieces": blobs(2000, 2, spread=40),
}


@pytest.mark.parametrize("X", GRAPHS.values(), ids=GRAPHS)
def test_the_spectrum_is_arpacks_after_few_steps(X):
    graph, events = neighbour_graph(X, Space("euclidean"), 10), []
    with listening(events.append):
        values, vectors = spectrum(graph, connected_components(graph)[1], 6, RANDOM)
    normalized = scipy.sparse.csc_array(laplacian(graph, normed=True))
    expected, theirs = scipy.sparse.linalg.eigsh(normalized, 9, sigma=-1e-6)
    np.testing.assert_allclose(values[:6], expected[:6], atol=1e-4 * expected[6])
    assert (values[6:] > expected[6:] * (1 - 1e-6)).all()
    np.testing.assert_allclose(np.linalg.svd(vectors.T @ theirs[:, :6])[1], 1, atol=0.01)
    assert len(events) < 60


def test_equal_links_give_the_spectrum_of_scikit_learns_graph():
    X, options = blobs(400, spread=1), {"affinity": "nearest_neighbors"}
    graph = sklearn.cluster.SpectralClustering(3, n_neighbors=11, **options).fit(X).affinity_matrix_
    expected = np.linalg.eigvalsh(laplacian(graph, normed=True).toarray())[:6]
    np.testing.assert_allclose(fitted(X, 3, **options).eigenvalues_, expected, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_far_blobs_in_a_thousand_columns_are_found_in_any_units(scale):
    truth = np.arange(150) % 3
    X = scale * (np.random.default_rng(0).standard_normal((150, 1000)) + 100 * truth[:, None])
    assert adjusted_rand_score(fitted(X, 3).labels_, truth) == 1


def test_spare_pieces_join_across_the_narrowest_gaps_and_specks_take_no_cluster():
    sizes, places = [300, 300, 300, 300, 12], [0, 30, 200, 230, 1000]
    X = np.random.default_rng(0).standard_normal((sum(sizes), 2))
    X[:, 0] += np.repeat(places, sizes)
    model = fitted(X, 2)
    assert model.n_connected_components_ == 5
    np.testing.assert_array_equal(model.labels_, np.repeat([0, 0, 1, 1, 1], sizes))


def test_a_far_row_and_heavy_copies_take_no_cluster():
    X, truth = make_moons(800, noise=0.08, random_state=0)
    model = fitted(np.r_[X, np.tile(X[:1], (500, 1)), [[1e5, 1e5]]], 2)
    assert adjusted_rand_score(model.labels_[:800], truth) > 0.97


def test_the_order_of_the_rows_changes_no_label():
    X = blobs(700)
    np.testing.assert_array_equal(fitted(X[::-1], 5).labels_[::-1], fitted(X, 5).labels_)


def test_landmarks_find_rings_that_exceed_memory_and_new_rows_get_their_ring(on_cluster):
    X, truth = make_circles(100_000, noise=0.06, factor=0.5, shuffle=False, random_state=0)
    options = {"exact": False, "n_landmarks": 500}
    with settings.override(memory_limit="1.5MB"):
        model = fitted(in_blocks(X, 50), 2, **options)
        labels = computed(model.labels_)
    assert not model.exact_
    assert adjusted_rand_score(labels, truth) > 0.99
    assert model.predict([[0, 1.1], [0.4, 0]]).tolist() == [labels[0], labels[-1]]
    with on_cluster():
        elsewhere = fitted(in_blocks(X, 50), 2, **options)
    np.testing.assert_array_equal(computed(elsewhere.labels_), labels)


def test_too_many_rows_go_through_landmarks_with_a_warning_unless_the_user_insists():
    X = blobs(400_000, 2)
    with pytest.warns(UserWarning, match="not exact: 400,000 rows .* 100 landmarks"):
        assert not fitted(X, 3, n_landmarks=100).exact_
    with settings.override(memory_limit="50MB"), pytest.raises(MemoryError, match="exact=False"):
        fitted(X, 3, exact=True)


def test_too_few_distinct_rows_are_a_cluster_each():
    with pytest.warns(ConvergenceWarning, match="Only 3 distinct"):
        assert fitted(np.tile(blobs(3), (50, 1)), 5).cluster_sizes_.tolist() == [50] * 3


def test_the_command_line_sweeps_and_draws_the_spectrum(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", blobs(spread=2))
    assert main(["sweep", "spectral", "rows.npy", "--vary", "n_clusters=2:5", "-o", "s.csv"]) == 0
    assert len((tmp_path / "s.csv").read_text().splitlines()) == 5
    assert main(["fit", "spectral", "rows.npy", "--n-clusters", "4", "--report", "r.html"]) == 0
    assert "Spectrum of the neighbour graph" in (tmp_path / "r.html").read_text()
