"""Each estimator with its peers, as functions of the number of parts and of columns."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn import (
    cluster,
    decomposition,
    impute,
    kernel_approximation,
    linear_model,
    mixture,
    neighbors,
    preprocessing,
    semi_supervised,
)
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline

import dunsup as du
from benchmarks.matrix import inputs, peers

Maker = Callable[[int, int], Any]
"""Takes the number of clusters or components, and the number of columns."""


class Entry(NamedTuple):
    """The sizes are those at which the peer takes about a second or less."""

    ours: Maker
    peers: Sequence[Maker]
    ways: tuple[str, ...]
    """The methods that apply it. The first is what the command line writes."""
    rows: int
    columns: tuple[int, int] = (11, 300)
    """Narrow and wide."""
    parts: tuple[int, int] | None = (6, 60)
    """Few and many, if it has such a number."""
    data: str = "measurements"
    guidance: str | None = None
    on_dask: Maker | None = None
    """The peer that takes Dask arrays as they are."""
    sparse_columns: int = inputs.SPARSE_COLUMNS
    products: tuple[str, ...] = ()
    """The ways whose whole cost is one call of BLAS."""
    defers: bool = False
    """Whether the fit leaves work to the first use, so that the two are also timed together."""


def _maker(kind: Any, count: str | None = None, **parameters: Any) -> Maker:
    """An estimator that is seeded and uses all cores, if it can be told to."""

    def make(k: int, width: int) -> Any:
        model = kind(**({count: k} if count else {}), **parameters)
        extra = {"random_state": 0, "n_jobs": -1}
        known = model.get_params().keys() - parameters.keys()
        return model.set_params(**{name: extra[name] for name in extra.keys() & known})

    return make


def _same(
    name: str, module: Any, count: str | None = None, *others: Maker, **parameters: Any
) -> tuple[Maker, list[Maker]]:
    """Ours, and scikit-learn's estimator of that name and the same parameters with other peers."""
    ours, theirs = (_maker(getattr(each, name), count, **parameters) for each in (du, module))
    return ours, [theirs, *others]


def _dask_ml(path: str, count: str | None = None) -> Maker:
    module, name = path.split(".")

    def make(k: int, width: int) -> Any:
        return _maker(getattr(importlib.import_module(f"dask_ml.{module}"), name), count)(k, width)

    return make


def _function(*functions: Callable[[Any], Any]) -> list[Maker]:
    settings = {"validate": True, "accept_sparse": True, "check_inverse": False}
    return [lambda *_: preprocessing.FunctionTransformer(*functions, **settings)]


def _signed(function: np.ufunc) -> Callable[[Any], Any]:
    def apply(X: Any) -> Any:
        if not scipy.sparse.issparse(X):
            return np.copysign(function(np.abs(X)), X)
        return scipy.sparse.csr_array((apply(X.data), X.indices.copy(), X.indptr.copy()), X.shape)

    return apply


def _coder(kind: Any, **parameters: Any) -> Maker:
    rule = {"transform_algorithm": "omp", "transform_n_nonzero_coefs": 4}
    return lambda k, width: kind(inputs.atoms(k, width), **rule, **parameters)


def _nystroem(k: int, width: int) -> Any:
    features = kernel_approximation.Nystroem(gamma=0.1 / width, n_components=500, random_state=0)
    return make_pipeline(features, decomposition.PCA(k, copy=False, random_state=0))


def _lsa(algorithm: str) -> Maker:
    svd = _maker(decomposition.TruncatedSVD, _N, algorithm=algorithm)
    return lambda k, width: make_pipeline(text.TfidfTransformer(), svd(k, width))


def _network(kind: Any) -> Entry:
    """The peer has the same layers, batches and epochs, and the plain loss."""
    ours = _maker(
        kind,
        _N,
        hidden_layer_sizes=peers.MLP.HIDDEN,
        batch_size=peers.MLP.BATCH,
        max_iter=peers.MLP.EPOCHS,
        early_stopping=False,
    )
    return Entry(ours, [peers.MLP], _BOTH_WAYS, 60_000, parts=(6, 24))


_BOTH_WAYS = ("transform", "inverse_transform")
_OF_MIXTURES = ("predict", "predict_proba", "score_samples")
_K, _N = "n_clusters", "n_components"
_LEARNING = {"batch_size": 256, "max_iter": 1, "transform_n_nonzero_coefs": 4}

ENTRIES = {
    "standardize": Entry(
        *_same("StandardScaler", preprocessing),
        _BOTH_WAYS,
        700_000,
        parts=None,
        on_dask=_dask_ml("preprocessing.StandardScaler"),
    ),
    "normalize": Entry(*_same("Normalizer", preprocessing), ("transform",), 700_000, parts=None),
    "impute": Entry(
        *_same("SimpleImputer", impute), ("transform",), 700_000, parts=None, data="gaps"
    ),
    "log": Entry(
        _maker(du.LogScaler),
        _function(_signed(np.log1p), _signed(np.expm1)),
        _BOTH_WAYS,
        700_000,
        parts=None,
    ),
    "one-hot": Entry(
        _maker(du.OneHotEncoder),
        [_maker(preprocessing.OneHotEncoder, sparse_output=False)],
        ("transform",),
        150_000,
        (3, 30),
        None,
        "levels",
    ),
    "weight-columns": Entry(
        _maker(du.ColumnWeighter, weights=4.0),
        _function(lambda X: 2.0 * X),
        ("transform",),
        700_000,
        parts=None,
    ),
    "whiten": Entry(
        _maker(du.Whitener),
        [_maker(decomposition.PCA, whiten=True, svd_solver="covariance_eigh")],
        _BOTH_WAYS,
        700_000,
        parts=None,
        sparse_columns=400,  # Its results are dense and as wide.
        products=_BOTH_WAYS,
    ),
    "count": Entry(
        *_same("CountVectorizer", text), ("transform",), 30_000, parts=None, data="text"
    ),
    "tfidf": Entry(
        *_same("TfidfTransformer", text), ("transform",), 150_000, parts=None, data="counts"
    ),
    "pca": Entry(
        *_same("PCA", decomposition, _N),
        (*_BOTH_WAYS, "score_samples"),
        700_000,
        on_dask=_dask_ml("decomposition.PCA", _N),
        products=_BOTH_WAYS,
    ),
    "svd": Entry(
        *_same(
            "TruncatedSVD",
            decomposition,
            _N,
            _maker(decomposition.TruncatedSVD, _N, algorithm="arpack"),
        ),
        _BOTH_WAYS,
        300_000,
        on_dask=_dask_ml("decomposition.TruncatedSVD", _N),
        products=_BOTH_WAYS,
    ),
    "nmf": Entry(
        *_same("NMF", decomposition, _N, max_iter=40),
        _BOTH_WAYS,
        40_000,
        parts=(6, 24),
        products=("inverse_transform",),
    ),
    "kernel-pca": Entry(
        lambda k, width: du.KernelPCA(
            k, gamma=0.1 / width, n_landmarks=500, exact=False, random_state=0
        ),
        [_nystroem],
        ("transform",),
        30_000,
    ),
    "dictionary": Entry(
        _maker(du.DictionaryLearning, _N, **_LEARNING),
        [
            _maker(
                decomposition.MiniBatchDictionaryLearning,
                _N,
                fit_algorithm="cd",
                n_jobs=None,  # Sending a batch to its processes takes longer than coding it.
                **_LEARNING,
            )
        ],
        ("transform",),
        3000,
        parts=(16, 60),
    ),
    "sparse-coder": Entry(
        _coder(du.SparseCoder),
        [_coder(decomposition.SparseCoder, n_jobs=-1)],
        ("transform",),
        6000,
        parts=(16, 200),
    ),
    "autoencoder": _network(du.Autoencoder),
    "sparse-autoencoder": _network(du.SparseAutoencoder),
    "stacked-autoencoder": _network(du.StackedAutoencoder),
    "vae": _network(du.VariationalAutoencoder),
    "kmeans": Entry(
        *_same("KMeans", cluster, _K),
        ("predict", "transform"),
        300_000,
        on_dask=_dask_ml("cluster.KMeans", _K),
    ),
    "minibatch-kmeans": Entry(*_same("MiniBatchKMeans", cluster, _K), ("predict",), 700_000),
    "gmm": Entry(*_same("GaussianMixture", mixture, _N), _OF_MIXTURES, 40_000, (11, 70), (6, 24)),
    "minibatch-gmm": Entry(
        _maker(du.MiniBatchGaussianMixture, _N),
        [_maker(mixture.GaussianMixture, _N)],
        ("predict",),
        40_000,
        (11, 70),
        (6, 24),
    ),
    "bayesian-gmm": Entry(
        *_same("BayesianGaussianMixture", mixture, _N, max_iter=30),
        _OF_MIXTURES,
        20_000,
        (11, 70),
        (6, 24),
    ),
    "neighbors": Entry(
        *_same("NearestNeighbors", neighbors, "n_neighbors", peers.KDTree, peers.Faiss),
        ("kneighbors",),
        20_000,
        defers=True,
    ),
    "dbscan": Entry(
        *_same("DBSCAN", cluster, None, peers.GridDBSCAN, eps=peers.GridDBSCAN.EPS),
        (),
        20_000,
        parts=None,
    ),
    "density-peaks": Entry(_maker(du.DensityPeaks, _K), [], ("predict",), 10_000),
    "agglomerative": Entry(
        *_same("AgglomerativeClustering", cluster, _K, peers.Fastcluster), (), 5000
    ),
    "spectral": Entry(
        *_same("SpectralClustering", cluster, _K, affinity="nearest_neighbors"),
        (),
        4000,
        parts=(6, 24),
    ),
    "kde": Entry(
        *_same("KernelDensity", neighbors, bandwidth=2.0),
        ("score_samples",),
        4000,
        parts=None,
        defers=True,
    ),
    "histogram": Entry(
        _maker(du.HistogramDensity, "bins"),
        [peers.Histogramdd],
        ("score_samples",),
        700_000,
        (2, 4),
    ),
    "lda": Entry(
        _maker(du.LatentDirichletAllocation, _N, max_iter=peers.Tomotopy.SWEEPS),
        [peers.Tomotopy],
        ("transform",),
        2500,
        data="counts",
    ),
    "variational-lda": Entry(
        *_same("LatentDirichletAllocation", decomposition, _N, learning_method="batch", max_iter=3),
        ("transform",),
        2500,
        data="counts",
    ),
    "plsa": Entry(
        _maker(du.PLSA, _N),
        [_maker(decomposition.NMF, _N, beta_loss="kullback-leibler", solver="mu")],
        ("transform",),
        6000,
        parts=(6, 24),
        data="counts",
    ),
    "lsa": Entry(
        _maker(du.LSA, _N),
        [_lsa("randomized"), _lsa("arpack")],
        ("transform",),
        50_000,
        data="counts",
    ),
    "seeded-kmeans": Entry(
        _maker(du.SeededKMeans),
        [peers.KMeansFromLabels],
        ("predict",),
        300_000,
        parts=None,
        guidance="labels",
    ),
    "constrained-kmeans": Entry(
        _maker(du.ConstrainedKMeans, _K),
        [peers.KMeansWithoutPairs],
        ("predict",),
        100_000,
        guidance="pairs",
    ),
    "semi-gmm": Entry(
        _maker(du.SemiSupervisedGaussianMixture),
        [peers.MixtureFromLabels],
        ("predict",),
        40_000,
        (11, 70),
        None,
        guidance="labels",
    ),
    "co-training": Entry(
        _maker(du.CoTraining),
        [lambda *_: semi_supervised.SelfTrainingClassifier(linear_model.LogisticRegression())],
        ("predict",),
        10_000,
        parts=None,
        guidance="labels",
    ),
    "tsvm": Entry(
        _maker(du.TransductiveSVM),
        [peers.SVMWithAllLabels],
        ("predict",),
        40_000,
        parts=None,
        guidance="labels",
    ),
    "label-spreading": Entry(
        _maker(du.LabelSpreading),
        [_maker(semi_supervised.LabelSpreading, kernel="knn", n_neighbors=10, alpha=0.9)],
        ("predict",),
        10_000,
        parts=None,
        guidance="labels",
    ),
    "active": Entry(
        _maker(du.ActiveLearner),
        [peers.LeastConfidence],
        ("predict", "query"),
        700_000,
        parts=None,
        guidance="labels",
    ),
}
