import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import sklearn.metrics
from scipy.spatial.distance import cdist

import dunsup as du
from dunsup.engine import settings
from dunsup.engine.inputs import as_dataset, weighted
from dunsup.metrics.dispersion import calinski_harabasz_score, davies_bouldin_score
from dunsup.metrics.silhouette import silhouette_samples, silhouette_score, silhouettes
from tests.rows import blobs, computed, csr_chunks, in_blocks

SCORES = [silhouette_score, calinski_harabasz_score, davies_bouldin_score]
METRICS = ["euclidean", "cosine"]

X = blobs(701, 7, 4, spread=1.5)
X[abs(X) < 0.5] = X[5] = 0
LABELS = cdist(X, X[:4]).argmin(axis=1) * 3 - 1
LABELS[300] = 99  # A cluster of one row.
NAMES = pd.Series(LABELS).astype(str)

KINDS = {
    "numpy": lambda: (X, LABELS),
    "float32 and lists": lambda: (X.astype(np.float32), LABELS.tolist()),
    "pandas and names": lambda: (pd.DataFrame(X), NAMES),
    "sparse": lambda: (scipy.sparse.csr_matrix(X), LABELS),
    "sparse chunks": lambda: (csr_chunks(X, (200, -1)), da.from_array(LABELS, 77)),
    "blocks": lambda: (in_blocks(X, [300, 0, 1, 400], known=False), in_blocks(LABELS, 5)),
    "dask frames": lambda: (dd.from_pandas(pd.DataFrame(X), 3), dd.from_pandas(NAMES, 4)),
    "categories": lambda: (X, dd.from_pandas(NAMES.astype("category"), 2)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_input_gets_scikit_learns_scores(kind):
    rows, labels = KINDS[kind]()
    for score in SCORES:
        expected = getattr(sklearn.metrics, score.__name__)(X, LABELS)
        assert score(rows, labels) == pytest.approx(expected, rel=1e-6)
    for metric in METRICS:
        found = silhouette_samples(rows, labels, metric=metric)
        expected = sklearn.metrics.silhouette_samples(X, LABELS, metric=metric)
        np.testing.assert_allclose(computed(found), expected, atol=1e-6)


def test_silhouettes_of_a_file_keep_its_ids(tmp_path):
    table = pd.DataFrame(X).add_prefix("x").assign(name=[f"n{i}" for i in range(len(X))])
    table.to_parquet(tmp_path / "in.parquet")
    rows = du.read(tmp_path / "in.parquet", ids="name")
    model = du.KMeans(3, random_state=0).fit(rows)
    du.write(silhouette_samples(rows, model.labels_), tmp_path / "out.parquet")
    written = pd.read_parquet(tmp_path / "out.parquet")
    assert list(written) == ["name", "silhouette"]
    assert written["name"].tolist() == table["name"].tolist()
    expected = sklearn.metrics.silhouette_samples(X, model.predict(X))
    np.testing.assert_allclose(written["silhouette"], expected, atol=1e-9)


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize(("offset", "scale"), [(2e4, 1), (0, 2.0**-100), (0, 2.0**100)])
def test_float32_holds_far_from_zero_and_in_any_unit(score, offset, scale):
    rows = (X + offset).astype(np.float32)
    expected = getattr(sklearn.metrics, score.__name__)(rows.astype(float) - offset, LABELS)
    assert score(rows * np.float32(scale), LABELS) == pytest.approx(expected, rel=1e-6)


def test_sparse_rows_keep_their_digits_far_from_zero():
    rows = np.c_[X, np.full(len(X), 1e9)]
    found = silhouette_samples(scipy.sparse.csr_array(rows), LABELS)
    np.testing.assert_allclose(found, sklearn.metrics.silhouette_samples(X, LABELS), atol=1e-9)


def test_rows_that_are_all_the_same_have_finite_scores():
    rows, labels = np.ones((6, 3)), [0, 0, 0, 1, 1, 1]
    assert [score(rows, labels) for score in SCORES] == [0, 1, 0]
    assert silhouette_score(rows, labels, metric="cosine") == 0


def test_the_bits_are_the_same_on_a_cluster(on_cluster):
    def scores():
        rows = in_blocks(X, 4)
        return [silhouette_score(rows, LABELS, sample_size=50, random_state=0)] + [
            score(rows, LABELS) for score in SCORES
        ]

    expected = scores()
    with on_cluster():
        assert scores() == expected


def test_the_exact_silhouette_holds_no_pairwise_matrix():
    rows = blobs(20_000, 2).astype(np.float32)
    silhouette_score(rows[:9], np.arange(9) % 2)
    tracemalloc.start()
    silhouette_score(rows, np.arange(20_000) % 50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_the_standard_error_tells_how_far_off_a_sample_is():
    rows = blobs(10_000, 4, 5, spread=2)
    labels = cdist(rows, rows[:5]).argmin(axis=1)
    rows[:3] += 0.1
    labels[:3] = 5  # Few samples would have a row of this one.
    exact, no_error = silhouette_score(rows, labels, return_error=True)
    means, errors = np.transpose(
        [
            silhouette_score(rows, labels, sample_size=200, random_state=seed, return_error=True)
            for seed in range(100)
        ]
    )
    assert no_error == 0
    assert abs(means.mean() - exact) < 3 * errors.mean() / 10
    assert means.std() == pytest.approx(errors.mean(), rel=0.2)
    with settings.override(block_size=10_000):
        cut_finely = silhouette_score(rows, labels, sample_size=200, random_state=0)
    assert cut_finely == pytest.approx(means[0])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_labelings_that_share_distances_score_as_they_do_alone(metric, layout):
    labelings = [LABELS, np.arange(701) % 3, (X[:, 0] > 0).astype(int)]
    *found, one, none = silhouettes(
        layout(X), [*labelings, LABELS.clip(max=0), 0 * LABELS - 1], metric
    )
    for labels, (mean, error) in zip(labelings, found, strict=True):
        kept = labels >= 0
        expected = sklearn.metrics.silhouette_samples(X[kept], labels[kept], metric=metric)
        assert (mean, error) == pytest.approx((expected.mean(), scipy.stats.sem(expected)))
    assert np.isnan([one, none]).all()


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (X, LABELS[:-1], "700 labels for 701 rows"),
        (X, LABELS * 0, "have 1 distinct label"),
        (X[:3], [0, 1, 2], "fewer clusters than rows"),
        (X[:3], ["a", None, "a"], "labels are missing"),
        (X, X, "one label for each row"),
        (np.r_[X[:-1], [[np.nan] * 7]], LABELS, "row 700, column 0"),
        (weighted(as_dataset(X), 2), LABELS, "without their weights"),
    ],
)
def test_bad_input_is_refused_with_its_cause(score, rows, labels, message):
    with pytest.raises(ValueError, match=message):
        score(rows, labels)


def test_bad_parameters_are_refused():
    with pytest.raises(ValueError, match="'euclidean' or 'cosine', not 'precomputed'"):
        silhouette_samples(X, LABELS, metric="precomputed")
    with pytest.raises(ValueError, match="sample_size must be"):
        silhouette_score(X, LABELS, sample_size=0)
