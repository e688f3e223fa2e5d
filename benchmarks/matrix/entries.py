"""Each estimator with its peers, as functions of the number of clusters or components."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn import (
    cluster,
    decomposition,
    impute,
    mixture,
    neighbors,
    preprocessing,
)
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline

import dunsup as du

Maker = Callable[[int], Any]


class Entry(NamedTuple):
    """The sizes are those at which the peer takes about a second or less."""

    ours: Maker
    peer: Maker | None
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


def _dask_ml(path: str, count: str | None = None, **parameters: Any) -> Maker:
    def make(k: int) -> Any:
        import dask_ml.cluster
        import dask_ml.decomposition
        import dask_ml.preprocessing

        module, name = path.split(".")
        return getattr(getattr(dask_ml, module), name)(
            **({count: k} if count else {}), **parameters
        )

    return make


def _same(
    name: str, module: Any, count: str | None = None, **parameters: Any
) -> tuple[Maker, Maker]:
    """Ours and scikit-learn's estimator of one name, with the same parameters."""

    def maker(kind: Any) -> Maker:
        def make(k: int) -> Any:
            model = kind(**({count: k} if count else {}), **parameters)
            extra = {"random_state": 0, "n_jobs": -1}
            return model.set_params(**{n: v for n, v in extra.items() if n in model.get_params()})

        return make

    return maker(getattr(du, name)), maker(getattr(module, name))


def _signed(function: np.ufunc) -> Callable[[np.ndarray], np.ndarray]:
    return lambda X: np.copysign(function(np.abs(X)), X)


_BOTH_WAYS = ("transform", "inverse_transform")
_OF_MIXTURES = ("predict", "predict_proba", "score_samples")
_K, _N = "n_clusters", "n_components"

ENTRIES = {
    "standardize": Entry(
        *_same("StandardScaler", preprocessing),
        _BOTH_WAYS,
        700_000,
        parts=None,
        on_dask=_dask_ml("preprocessing.StandardScaler"),
    ),
    "normalize": Entry(*_same("Normalizer", preprocessing), ("transform",), 700_000, parts=None),
    "impute": Entry(*_same("SimpleImputer", impute), ("transform",), 700_000, parts=None),
    "log": Entry(
        lambda _: du.LogScaler(),
        lambda _: preprocessing.FunctionTransformer(
            _signed(np.log1p), _signed(np.expm1), validate=True
        ),
        _BOTH_WAYS,
        700_000,
        parts=None,
    ),
    "one-hot": Entry(
        lambda _: du.OneHotEncoder(),
        lambda _: preprocessing.OneHotEncoder(sparse_output=False),
        ("transform",),
        150_000,
        (3, 30),
        None,
        "levels",
    ),
    "weight-columns": Entry(
        lambda _: du.ColumnWeighter(4.0),
        lambda _: preprocessing.FunctionTransformer(lambda X: 2.0 * X, validate=True),
        ("transform",),
        700_000,
        parts=None,
    ),
    "whiten": Entry(
        lambda _: du.Whitener(),
        lambda _: decomposition.PCA(whiten=True),
        _BOTH_WAYS,
        700_000,
        parts=None,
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
    ),
    "svd": Entry(
        *_same("TruncatedSVD", decomposition, _N),
        _BOTH_WAYS,
        300_000,
        on_dask=_dask_ml("decomposition.TruncatedSVD", _N),
    ),
    "kmeans": Entry(
        *_same("KMeans", cluster, _K),
        ("predict", "transform"),
        300_000,
        on_dask=_dask_ml("cluster.KMeans", _K, random_state=0),
    ),
    "minibatch-kmeans": Entry(*_same("MiniBatchKMeans", cluster, _K), ("predict",), 700_000),
    "gmm": Entry(*_same("GaussianMixture", mixture, _N), _OF_MIXTURES, 40_000, (11, 70), (6, 24)),
    "minibatch-gmm": Entry(
        lambda k: du.MiniBatchGaussianMixture(k, random_state=0),
        _same("GaussianMixture", mixture, _N)[1],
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
        *_same("NearestNeighbors", neighbors, "n_neighbors"), ("kneighbors",), 20_000
    ),
    "dbscan": Entry(*_same("DBSCAN", cluster, eps=2.0), (), 20_000, parts=None),
    "density-peaks": Entry(du.DensityPeaks, None, ("predict",), 10_000),
    "agglomerative": Entry(*_same("AgglomerativeClustering", cluster, _K), (), 5000),
    "spectral": Entry(
        *_same("SpectralClustering", cluster, _K, affinity="nearest_neighbors"),
        (),
        4000,
        parts=(6, 24),
    ),
    "kde": Entry(
        *_same("KernelDensity", neighbors, bandwidth=2.0), ("score_samples",), 4000, parts=None
    ),
    "histogram": Entry(du.HistogramDensity, None, ("score_samples",), 700_000, (2, 4)),
    "lda": Entry(
        lambda k: du.LatentDirichletAllocation(k, random_state=0),
        _same("LatentDirichletAllocation", decomposition, _N)[1],
        ("transform",),
        2500,
        data="counts",
    ),
    "plsa": Entry(
        lambda k: du.PLSA(k, random_state=0),
        lambda k: decomposition.NMF(k, beta_loss="kullback-leibler", solver="mu", random_state=0),
        ("transform",),
        6000,
        parts=(6, 24),
        data="counts",
    ),
    "lsa": Entry(
        du.LSA,
        lambda k: make_pipeline(
            text.TfidfTransformer(), decomposition.TruncatedSVD(k, random_state=0)
        ),
        ("transform",),
        50_000,
        data="counts",
    ),
}
