from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics, mixture
from sklearn.cluster import DBSCAN
from sklearn.pipeline import make_pipeline

import dunsup as du
from dunsup.estimator import Clusterer
from dunsup.workflow.sweeping.choosing import recommend
from dunsup.workflow.sweeping.grid import typed_grid
from dunsup.workflow.sweeping.scores import SCORES

RANDOM = np.random.default_rng(0)
# Two of the five lie so close that the silhouette takes them for one.
CENTRES = np.array([[0, 0, 0], [7, 0, 0], [0, 40, 0], [0, 0, 40], [40, 40, 40]])
BLOBS = CENTRES.repeat(120, axis=0) + RANDOM.normal(size=(600, 3))


class Transductive(Clusterer):
    """A clusterer that finds noise, and has labels only for the rows that it was fitted on."""

    method = "transductive"

    def __init__(self, eps: float = 1.0):
        self.eps = eps

    def _fit(self, data, X):
        self.labels_ = DBSCAN(self.eps).fit_predict(data.compute())


def test_the_scores_of_k_means_are_scikit_learns_and_the_knee_is_recommended():
    estimator, more = du.KMeans(random_state=0), ["davies_bouldin", "calinski_harabasz"]
    found = du.sweep(estimator, BLOBS, {"n_clusters": range(2, 8)}, scores=more)
    for row, model in zip(found.table.to_dict("records"), found.models, strict=True):
        alone = du.KMeans(row["n_clusters"], random_state=0).fit(BLOBS)
        np.testing.assert_array_equal(model.cluster_centers_, alone.cluster_centers_)
        assert row["inertia"] == alone.inertia_
        for name in "silhouette", *more:
            expected = getattr(metrics, f"{name}_score")(BLOBS, alone.labels_)
            assert row[name] == pytest.approx(expected, rel=1e-4)
    assert found.best_params == {"n_clusters": 5}
    np.testing.assert_array_equal(found.best.labels_, found.best.predict(BLOBS))
    assert not hasattr(estimator, "cluster_centers_")
    by_silhouette = du.sweep(estimator, BLOBS, {"n_clusters": [3, 4, 5]}, choose="silhouette")
    assert by_silhouette.best.n_clusters == 4


def test_bic_chooses_a_mixture_and_sharing_passes_changes_no_bit():
    found = du.sweep(du.GaussianMixture(random_state=0), BLOBS, {"n_components": [4, 5, 6]})
    assert found.best.n_components == 5
    expected = mixture.GaussianMixture(5, means_init=CENTRES).fit(BLOBS).bic(BLOBS)
    assert found.table["bic"][1] == pytest.approx(expected, rel=1e-4)
    alone = du.GaussianMixture(6, random_state=0).fit(BLOBS)
    np.testing.assert_array_equal(found.models[2].means_, alone.means_)


def test_held_out_rows_find_the_rank_and_the_best_is_fitted_on_all():
    X = RANDOM.normal(size=(1000, 3)) @ RANDOM.normal(size=(3, 12)) + RANDOM.normal(size=(1000, 12))
    found = du.sweep(du.PCA(), X, {"n_components": range(1, 7)})
    assert found.best_params == {"n_components": 3}
    np.testing.assert_allclose(found.best.mean_, X.mean(axis=0))
    assert not np.allclose(found.models[2].mean_, X.mean(axis=0))


def test_topics_are_compared_by_coherence_and_held_out_perplexity():
    counts, _ = du.make_corpus(400, 300, n_topics=4, random_state=0)
    found = du.sweep(du.PLSA(random_state=0), counts, {"n_components": [2, 4, 9]})
    assert found.best_params == {"n_components": 4}
    assert found.table["perplexity"].idxmin() == 1


def test_noise_is_left_out_of_the_silhouette_and_does_not_pay():
    found = du.sweep(Transductive(), BLOBS, {"eps": [0.01, 0.45, 2.0, 1000.0]})
    labels = DBSCAN(0.45).fit_predict(BLOBS)
    expected = metrics.silhouette_score(BLOBS[labels >= 0], labels[labels >= 0])
    assert found.table["silhouette"][1] == pytest.approx(expected, rel=1e-4)
    assert found.table["clusters"][:2].tolist() == [0, labels.max() + 1]
    assert found.table["noise"][:2].tolist() == [1, np.mean(labels < 0)]
    assert found.best_params == {"eps": 2.0}
    assert du.sweep(Transductive(), BLOBS, {"eps": [0.01]}).best is None


def test_dense_specks_among_much_noise_are_not_recommended():
    table = pd.DataFrame({"eps": [6, 10], "silhouette": [0.42, 0.19], "noise": [0.48, 0.06]})
    scores = {"silhouette": SCORES["silhouette"]}
    assert recommend(table, ["eps"], scores, None, same_rows=True)[0] == 1


def test_any_step_can_be_varied_and_one_that_fails_loses_nothing():
    model = make_pipeline(du.StandardScaler(), du.PCA(), du.KMeans(random_state=0))
    grid = {"pca__n_components": [2, 9], "n_clusters": [4, 5000]}
    with pytest.warns(UserWarning, match="failed"):
        found = du.sweep(model, BLOBS, grid, scores={"k": lambda step, _: step.n_clusters})
    assert [model is not None for model in found.models] == [True, False, False, False]
    assert "more clusters than rows" in found.table["error"][1]
    assert "more than the number of columns" in found.table["error"][2]
    assert found.table["k"][0] == 4
    assert found.best.predict(BLOBS).max() == 3
    with pytest.raises(ValueError, match="more clusters than rows"):
        du.sweep(du.KMeans(), BLOBS, {"n_clusters": [5000, 6000]})


def test_a_frames_text_is_encoded_as_in_a_plain_fit():
    frame = pd.DataFrame({"x": BLOBS[:, 0], "kind": ["a", "b"] * 300})
    model = make_pipeline(du.OneHotEncoder(), du.KMeans(2, random_state=0))
    found = du.sweep(model, frame, {"n_clusters": [2]})
    assert found.table["inertia"][0] == pytest.approx(model.fit(frame)[-1].inertia_)


@pytest.mark.parametrize(
    ("typed", "grid"),
    [
        ("n-clusters=2:4,10:30:10", {"n_clusters": [2, 3, 4, 10, 20, 30]}),
        ("tol=0.1:0.3:0.1", {"tol": [0.1, 0.2, 0.3]}),
        ("n_init = auto, 1e1", {"n_init": ["auto", 10]}),
        ("pca.n-components=2,0.5", {"pca__n_components": [2, 0.5]}),
    ],
)
def test_values_as_they_are_typed(typed, grid):
    assert typed_grid([typed], [du.PCA(), du.KMeans()], ()) == grid


def test_the_command_writes_the_table_the_plot_and_the_best_model(dunsup, people):
    line = "sweep kmeans people.csv --exclude w --standardize --vary n_clusters=0:5 -o sweep.csv"
    out, err = dunsup(f"{line} --model best.zarr --write labels.csv")[1:]
    table = pd.read_csv("sweep.csv")
    assert table["n_clusters"][table["recommended"]].tolist() == [3]
    assert table["error"].notna().tolist() == [True] + [False] * 5
    assert "Recommended: n_clusters = 3" in out and "n_clusters = 0 failed" in err
    assert {"inertia", "recommended"} <= set(ElementTree.parse("sweep.svg").getroot().itertext())
    dunsup("apply best.zarr people.csv -o again.csv")
    assert Path("again.csv").read_text() == Path("labels.csv").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("kmeans --vary n_clustres=2:5", "Did you mean n_clusters?"),
        ("kmeans --vary n_clusters", "a name and values"),
        ("kmeans --vary n_clusters=5:2", "is no range"),
        ("kmeans --vary n_clusters=1:1e12", "at most 1,000"),
        ("kmeans --vary n_clusters=1:100 --vary max_iter=1:100", "at most 1,000"),
        ("kmeans --vary n_clusters=2:5 --n-clusters 3", "both given and varied"),
        ("kmeans --vary n_clusters=2:5 --choose silouette", "Did you mean silhouette?"),
        ("kmeans --vary n_clusters=2:5 --plot a.png", "must end in .svg"),
        ("standardize --vary with_mean=true,false", "has no score"),
    ],
)
def test_mistakes_are_named_before_a_file_is_looked_for(dunsup, options, message):
    assert message in dunsup(f"sweep {options} absent.csv", 1).err


def test_a_score_does_not_choose_among_the_losses_that_define_it():
    X = np.random.default_rng(0).random((40, 5))
    found = du.sweep(
        du.NMF(2, tol=0, max_iter=5), X, {"beta_loss": ["frobenius", "kullback-leibler"]}
    )
    assert found.best is None
    assert "different things" in found.reason
