"""What every estimator must do. A new one joins with a line in `CASES`."""

import pickle
from typing import NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.cluster
import sklearn.decomposition
import sklearn.feature_extraction.text
import sklearn.impute
import sklearn.neighbors
import sklearn.pipeline
import sklearn.preprocessing
import zarr
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import has_fit_parameter

import dunsup as du
from dunsup.density.base import Density
from dunsup.engine import settings
from dunsup.engine.checkpoint import Checkpoint
from dunsup.engine.progress import listening
from dunsup.estimator.saving import public_estimators
from tests.rows import (
    after_iterations,
    assert_same_bits,
    blobs,
    computed,
    csr_chunks,
    in_blocks,
    interrupt,
    reads,
)

X = blobs()
X.flags.writeable = False
COLUMNS = list("abcde")


class Case(NamedTuple):
    model: object
    oracle: object
    """An independent estimator with the same main result, or a function that checks that."""
    iterates: bool = False
    draws_rows: bool = False
    """Whether the fit samples rows, so that weights equal repeated rows only on average."""
    sparse_as: object = None
    """The parameters with which dense rows give the result of sparse ones, if not the same."""
    memory_limit: str = "800kB"
    """A tight limit under which 6,000 rows are fitted."""
    make_rows: object = blobs
    """Makes the input, of 600 rows by default and 5 columns."""

    @property
    def rows(self):
        rows = self.make_rows()
        rows.flags.writeable = False
        return rows


def word_counts(n_rows=600):
    """Documents that mix a topic of the first two words and a topic of the other three."""
    random = np.random.default_rng(0)
    topics = [[0.7, 0.3, 0, 0, 0], [0, 0, 0.5, 0.3, 0.2]]
    return random.multinomial(30, random.dirichlet([0.2, 0.2], n_rows) @ topics).astype(float)


def has_planted_mixes(mixes):
    share = word_counts()[:, :2].sum(axis=1) / 30
    np.testing.assert_allclose(
        mixes[:, np.argmax(share @ mixes / mixes.sum(axis=0))], share, atol=0.04
    )


def lda(**parameters):
    return du.LatentDirichletAllocation(2, random_state=0, **parameters)


def same_partition_as(peer):
    def check(labels):
        pairs = set(zip(labels, peer.fit_predict(X), strict=True))
        assert len(pairs) == len(set(labels)) == peer.n_clusters

    return check


def has_mahalanobis_distances(rows):
    np.testing.assert_allclose(pdist(rows), pdist(X, "mahalanobis"), rtol=1e-3)


def has_unit_rows_weighted_by_idf(rows):
    expected = sklearn.feature_extraction.text.TfidfTransformer().fit_transform(X)
    np.testing.assert_allclose(rows, expected.toarray())


def signed_log(rows):
    return np.sign(rows) * np.log1p(np.abs(rows))


def levelled(n_rows=600):
    return np.c_[blobs(n_rows)[:, :4], np.arange(n_rows) % 3]


def has_levels_last(rows):
    np.testing.assert_array_equal(rows, np.c_[levelled()[:, :4], np.eye(4)[np.arange(600) % 3]])


def has_dbscans_core_rows(labels):
    peer = sklearn.cluster.DBSCAN(1.000001 * du.suggest_eps(X)).fit(X)
    cores = peer.core_sample_indices_
    np.testing.assert_array_equal(labels[cores], peer.labels_[cores])
    np.testing.assert_array_equal(labels < 0, peer.labels_ < 0)


def is_a_sum_of_gaussians(logs):
    peer = sklearn.neighbors.KernelDensity(bandwidth=X.var(axis=0).mean() ** 0.5 / 600 ** (1 / 9))
    np.testing.assert_allclose(logs, peer.fit(X).score_samples(X))


def has_numpys_counts(logs):
    density, edges = np.histogramdd(X, 4, density=True)
    places = tuple(np.digitize(x, column[1:-1]) for x, column in zip(X.T, edges, strict=True))
    np.testing.assert_allclose(np.exp(logs), density[places])


k_means = sklearn.cluster.KMeans(3, n_init=5, random_state=0)
exact_pca = sklearn.decomposition.PCA(2, svd_solver="full")
CASES = {
    "standardize": Case(
        du.StandardScaler(), sklearn.preprocessing.StandardScaler(), sparse_as={"with_mean": False}
    ),
    "normalize": Case(du.Normalizer(), sklearn.preprocessing.Normalizer()),
    "impute": Case(du.SimpleImputer(), sklearn.impute.SimpleImputer()),
    "log": Case(du.LogScaler(), sklearn.preprocessing.FunctionTransformer(signed_log)),
    "one-hot": Case(du.OneHotEncoder([4], min_frequency=None), has_levels_last, make_rows=levelled),
    "weight-columns": Case(
        du.ColumnWeighter([1, 4, 9, 1, 1]),
        sklearn.preprocessing.FunctionTransformer(lambda rows: rows * [1, 2, 3, 1, 1]),
    ),
    "whiten": Case(du.Whitener(), has_mahalanobis_distances),
    "tfidf": Case(du.TfidfTransformer(), has_unit_rows_weighted_by_idf),
    "pca": Case(du.PCA(2), exact_pca),
    "pca-tsqr": Case(du.PCA(2, svd_solver="tsqr"), exact_pca),
    "pca-randomized": Case(
        du.PCA(2, svd_solver="randomized", n_oversamples=1, random_state=0),
        exact_pca,
        iterates=True,
    ),
    "svd": Case(du.TruncatedSVD(2), sklearn.decomposition.TruncatedSVD(2, algorithm="arpack")),
    "kmeans": Case(du.KMeans(3, random_state=0), same_partition_as(k_means), draws_rows=True),
    "kmeans-given": Case(
        du.KMeans(6, init=X[:6], tol=0),
        sklearn.cluster.KMeans(6, init=X[:6], n_init=1, tol=0),
        iterates=True,
    ),
    "kmeans-restarts": Case(
        du.KMeans(3, init="random", random_state=0),
        same_partition_as(k_means),
        iterates=True,
        draws_rows=True,
    ),
    "minibatch-kmeans": Case(
        du.MiniBatchKMeans(3, batch_size=200, random_state=0),
        same_partition_as(k_means),
        iterates=True,
        draws_rows=True,
    ),
    "neighbors": Case(du.NearestNeighbors(), sklearn.neighbors.NearestNeighbors()),
    "dbscan": Case(du.DBSCAN("auto"), has_dbscans_core_rows),
    "density-peaks": Case(du.DensityPeaks(3), same_partition_as(k_means)),
    "agglomerative": Case(
        du.AgglomerativeClustering(7),
        same_partition_as(sklearn.cluster.AgglomerativeClustering(7)),
        memory_limit="3MB",
    ),
    "agglomerative-summaries": Case(
        du.AgglomerativeClustering(3, linkage="average", exact=False, n_summaries=40),
        same_partition_as(k_means),
        draws_rows=True,
    ),
    "spectral": Case(
        du.SpectralClustering(3, random_state=0), same_partition_as(k_means), memory_limit="12MB"
    ),
    "kde": Case(du.KernelDensity(), is_a_sum_of_gaussians),
    "histogram": Case(du.HistogramDensity(4), has_numpys_counts),
    "gmm": Case(du.GaussianMixture(3, random_state=0), same_partition_as(k_means), draws_rows=True),
    "gmm-restarts": Case(
        du.GaussianMixture(3, covariance_type="diag", n_init=2, random_state=0),
        same_partition_as(k_means),
        iterates=True,
        draws_rows=True,
    ),
    "minibatch-gmm": Case(
        du.MiniBatchGaussianMixture(3, batch_size=200, random_state=0),
        same_partition_as(k_means),
        iterates=True,
        draws_rows=True,
    ),
    "bayesian-gmm": Case(
        du.BayesianGaussianMixture(5, covariance_type="tied", random_state=0),
        same_partition_as(k_means),
        iterates=True,
        draws_rows=True,
    ),
    "lda": Case(lda(max_iter=60, n_shards=2), has_planted_mixes, True, True, make_rows=word_counts),
    "lda-batch": Case(
        lda(learning_method="batch"), has_planted_mixes, True, True, make_rows=word_counts
    ),
    "lda-online": Case(
        lda(learning_method="online"), has_planted_mixes, True, True, make_rows=word_counts
    ),
    "plsa": Case(du.PLSA(2, random_state=0), has_planted_mixes, True, True, make_rows=word_counts),
    "lsa": Case(
        du.LSA(2),
        sklearn.pipeline.make_pipeline(
            sklearn.feature_extraction.text.TfidfTransformer(),
            sklearn.decomposition.TruncatedSVD(2, algorithm="arpack"),
        ),
        make_rows=word_counts,
    ),
}


def cases(where=lambda case: True):
    chosen = {name: case for name, case in CASES.items() if where(case)}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen)


def takes_sparse_rows(case):
    return get_tags(case.model).input_tags.sparse


def takes_weights(case):
    return has_fit_parameter(case.model, "sample_weight")


def main_result(model, rows):
    if hasattr(model, "kneighbors"):
        return model.kneighbors(rows)[0]
    if isinstance(model, Density):
        return model.score_samples(rows)
    return model.predict(rows) if hasattr(model, "predict") else model.transform(rows)


def fitted_result(case, rows, **weights):
    return computed(main_result(clone(case.model).fit(rows, **weights), rows))


def assert_close(result, expected, tolerance=1e-6):
    size = np.abs(expected[np.isfinite(expected)]).max()
    np.testing.assert_allclose(result, expected, atol=tolerance * size)


def frame(rows):
    return pd.DataFrame(rows, columns=COLUMNS, index=np.arange(len(rows)) * 2)


@pytest.fixture
def small_blocks():
    with settings.override(block_size="50kB"):
        yield


def test_every_public_estimator_has_a_case():
    takes_text = {du.CountVectorizer}  # tests/text holds it to the same promises.
    kinds = {type(case.model) for case in CASES.values()} | takes_text
    assert kinds == set(public_estimators().values())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", public_estimators().values(), ids=public_estimators())
def test_scikit_learns_conformance_checks_pass(kind):
    draws_rows = any(type(case.model) is kind and case.draws_rows for case in CASES.values())
    reason = "A seed draws other rows from repeated ones, as in scikit-learn's own k-means."
    expected = {
        f"check_sample_weight_equivalence_on_{layout}_data": reason
        for layout in ("dense", "sparse")
        if draws_rows
    }
    # The checks feed fractions, which Gibbs sampling refuses. tests/topics rounds them for it.
    model = kind(learning_method="batch") if kind is du.LatentDirichletAllocation else kind()
    model = kind(2.0) if kind is du.ColumnWeighter else model  # The checks' rows have no latitude.
    check_estimator(model, expected_failed_checks=expected, on_skip=None)


@cases()
def test_agrees_with_an_independent_oracle(case):
    result = fitted_result(case, case.rows)
    if callable(case.oracle):
        case.oracle(result)
    else:
        assert_close(result, main_result(clone(case.oracle).fit(case.rows), case.rows), 1e-4)


def lazily_filtered(rows):
    padded = da.from_array(np.insert(rows, [0, 200, 200], 1e6, axis=0), chunks=(100, -1))
    return padded[padded[:, 0] < 1e5]


def filtered_frame(rows):
    padded = dd.from_pandas(frame(np.r_[np.full((200, 5), 1e6), rows]), npartitions=5)
    return padded[padded.a < 1e5]


LAYOUTS = {
    "empty blocks": lambda rows: in_blocks(rows, [250, 0, 350, 0]),
    "blocks of one row": lambda rows: in_blocks(rows, [1] * 20 + [580]),
    "unknown lengths": lambda rows: in_blocks(rows, 7, known=False),
    "cached": lambda rows: in_blocks(rows, 7, known=False).cache(),
    "chunks both ways": lambda rows: da.from_array(rows, chunks=((250, 0, 350, 0), (2, 3))),
    "filtered array": lazily_filtered,
    "filtered frame": filtered_frame,
    "zarr": lambda rows: zarr.create_array({}, data=rows, chunks=(64, 2)),
    "pandas": frame,
    "lists": np.ndarray.tolist,
    "fortran order": np.asfortranarray,
    "strided": lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
    "big-endian": lambda rows: da.from_array(rows.astype(">f8"), chunks=(100, -1)),
}


@cases()
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_layout_changes_the_result_only_by_rounding(case, layout):
    expected = fitted_result(case, case.rows)
    with settings.override(block_size=6000):
        assert_close(fitted_result(case, layout(case.rows)), expected)


@cases(takes_sparse_rows)
@pytest.mark.parametrize(
    "layout", [scipy.sparse.csr_array, scipy.sparse.coo_matrix, lambda x: csr_chunks(x, (150, 3))]
)
def test_sparse_rows_give_the_dense_result(case, layout):
    rows = np.where(np.abs(case.rows) > 1, case.rows, 0)
    model = clone(case.model).set_params(**case.sparse_as or {})
    with settings.override(block_size=6000):
        assert_close(fitted_result(case, layout(rows)), fitted_result(Case(model, None), rows))


@cases()
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8, np.int64])
def test_other_types_give_the_float64_result(case, dtype):
    rows = (case.rows * 4 + 120).astype(dtype)
    if isinstance(getattr(case.model, "init", None), np.ndarray):
        case = case._replace(model=clone(case.model).set_params(init=rows[:6].astype(float)))
    assert_close(
        fitted_result(case, in_blocks(rows, 3)), fitted_result(case, rows.astype(float)), 1e-4
    )


@cases()
def test_results_come_in_the_kind_of_the_input(case):
    model = clone(case.model).fit(case.rows)
    expected = main_result(model, case.rows)
    assert type(expected) is np.ndarray
    assert expected.flags.writeable
    array = main_result(model, da.from_array(case.rows, chunks=((10, 555, 35), -1)))
    assert array.chunks[0] == (10, 555, 35)
    assert array.dtype == expected.dtype
    dataset = main_result(model, in_blocks(case.rows, [1, 10, 0, 554, 35]))
    assert isinstance(dataset, du.Dataset)
    series = main_result(model, dd.from_pandas(frame(case.rows), npartitions=3))
    assert series.compute().index.equals(frame(case.rows).index)
    for lazy in array, dataset, dataset.to_dask(), series:
        np.testing.assert_array_equal(np.asarray(lazy), expected)  # A row's bits are its own.


@cases(lambda case: hasattr(case.model, "transform"))
def test_set_output_leaves_lazy_results_lazy(case, tmp_path):
    model = clone(case.model).set_output(transform="pandas")
    assert isinstance(model.fit_transform(case.rows), pd.DataFrame)
    assert isinstance(model.transform(in_blocks(case.rows, 3, log=tmp_path)), du.Dataset)
    assert reads(tmp_path) == []


@cases(lambda case: takes_weights(case) and not case.draws_rows)
@pytest.mark.parametrize("lazy", [False, True])
def test_weights_equal_repeated_rows(case, lazy):
    weights = np.arange(len(case.rows)) % 4
    expected = main_result(clone(case.model).fit(np.repeat(case.rows, weights, axis=0)), case.rows)
    given = da.from_array(weights, chunks=77) if lazy else weights
    model = clone(case.model).fit(in_blocks(case.rows, 4, known=False), sample_weight=given)
    assert_close(main_result(model, case.rows), expected, 1e-4)


@cases()
@pytest.mark.usefixtures("small_blocks")
def test_the_scheduler_and_the_memory_limit_change_no_bit(case, on_cluster):
    if getattr(case.model, "learning_method", None) == "gibbs":  # A sweep is hundreds of tasks.
        case = case._replace(model=clone(case.model).set_params(max_iter=4))
    rows = in_blocks(case.make_rows(6000), 10, delay=0.005)
    expected = clone(case.model).fit(rows)
    tight = {"dunsup.memory-limit": case.memory_limit}
    for config in {"scheduler": "sync"}, {"num_workers": 4}, tight:
        with dask.config.set(config):
            assert_same_bits(clone(case.model).fit(rows), expected)
    with on_cluster():
        model = clone(case.model).fit(rows)
        result = computed(main_result(model, rows))
    assert_same_bits(model, expected)
    np.testing.assert_array_equal(result, computed(main_result(expected, rows)))


@cases(lambda case: not isinstance(case.model, du.Normalizer))
@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_a_fit_reads_each_block_once(case, where, on_cluster, tmp_path):
    with on_cluster() if where == "cluster" else listening():
        clone(case.model).fit(in_blocks(case.rows, 5, log=tmp_path, known=False))
    assert reads(tmp_path) == list(range(5))


@cases()
@pytest.mark.parametrize("store", ["save", "pickle"])
def test_a_stored_model_is_the_same_model(case, store, tmp_path):
    model = clone(case.model).fit(dd.from_pandas(frame(case.rows), npartitions=3))
    if store == "save":
        du.save(model, tmp_path / "model.zarr")
        loaded = du.load(tmp_path / "model.zarr")
    else:
        loaded = pickle.loads(pickle.dumps(model))
    assert not hasattr(loaded, "labels_")
    assert_same_bits(loaded, model)
    np.testing.assert_equal(loaded.get_params(), model.get_params())
    np.testing.assert_array_equal(
        main_result(loaded, frame(case.rows)), main_result(model, frame(case.rows))
    )


@cases(lambda case: case.iterates)
def test_an_interrupted_fit_resumes_to_the_same_bits(case, tmp_path):
    rows, undisturbed, resumed = in_blocks(case.rows, 3), [], []
    with listening(undisturbed.append):
        expected = clone(case.model).fit(rows)
    with settings.override(checkpoint_directory=tmp_path, checkpoint_interval="0s"):
        model = clone(case.model)
        with pytest.raises(KeyboardInterrupt), after_iterations(2, interrupt):
            model.fit(rows)
        assert list(tmp_path.iterdir())
        with listening(resumed.append):
            assert_same_bits(model.fit(rows), expected)
    steps = [sum(e.unit == "iterations" for e in events) for events in (undisturbed, resumed)]
    assert steps[1] == steps[0] - 2
    assert not list(tmp_path.iterdir())


@cases(lambda case: case.iterates)
def test_a_step_leaves_the_state_before_it_fit_to_be_saved(case, tmp_path, monkeypatch):
    def update(checkpoint, path, **entry):
        states.append((entry, arrays_of(entry)))
        assert all(arrays_of(state) == arrays for state, arrays in states[-2:])

    def arrays_of(tree):
        if isinstance(tree, dict):
            return list(map(arrays_of, tree.values()))
        return tree.tobytes() if isinstance(tree, np.ndarray) else None

    states = []
    monkeypatch.setattr(Checkpoint, "update", update)
    with settings.override(checkpoint_directory=tmp_path):
        clone(case.model).fit(in_blocks(case.rows, 3))
    assert len(states) > 2


@cases()
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("layout", [da.from_array, csr_chunks])
def test_a_bad_value_is_named_with_its_place(case, value, word, layout):
    if word == "NaN" and get_tags(case.model).input_tags.allow_nan:
        pytest.skip("it takes gaps")
    rows = case.rows.copy()
    rows[591, 3] = value
    layout = layout if takes_sparse_rows(case) else da.from_array
    rows, model = layout(rows, (60, 5)), clone(case.model)
    with settings.override(block_size=2400):
        with pytest.raises(ValueError, match=f"row 591, column 3: .*{word}"):
            computed(main_result(model.fit(rows), rows))
        with pytest.raises(ValueError, match=f"row 591, column 3: .*{word}"):
            computed(main_result(model.fit(case.rows), rows))


@cases(lambda case: not isinstance(case.model, du.Normalizer))
def test_a_fit_that_fails_leaves_no_model(case):
    model = clone(case.model).fit(case.rows)
    with pytest.raises(ValueError, match="no rows"):
        model.fit(in_blocks(case.rows[:0], [0, 0], known=False))
    with pytest.raises(NotFittedError):
        main_result(model, case.rows)


@cases(lambda case: takes_weights(case) and not isinstance(case.model, du.Normalizer))
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.zeros(600), "zero"),
        (np.r_[np.ones(599), -1], "row 599: a weight must be finite and not negative"),
        (np.ones(7), r"shape \(7,\)"),
    ],
)
def test_bad_weights_are_refused(case, weights, message):
    with pytest.raises(ValueError, match=message):
        clone(case.model).fit(case.rows, sample_weight=weights)


@cases()
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_distinct", [1, 2])
def test_repeated_rows_give_finite_results_or_a_reason(case, n_distinct):
    rows = np.repeat(case.rows[:n_distinct], 50, axis=0)
    try:
        result = fitted_result(case, rows)
    except ValueError as error:
        assert "same" in str(error)
    else:
        assert np.isfinite(result).all()


@cases(lambda case: not isinstance(case.model, du.Normalizer))
def test_work_over_the_memory_limit_is_refused_before_a_read(case, tmp_path):
    with settings.override(memory_limit="10kB"), pytest.raises(MemoryError, match="needs about"):
        clone(case.model).fit(in_blocks(case.rows, 2, log=tmp_path))
    assert reads(tmp_path) == []
