"""Agglomerative and spectral clustering."""

import tempfile
from functools import partial

import numpy as np
import sklearn.cluster
from sklearn.metrics import adjusted_rand_score

import dunsup as du
from benchmarks.commands import command
from benchmarks.data import blobs
from benchmarks.harness import Contest, case, report


def hierarchy(linkage, n_rows, n_columns):
    """The loss is the greatest difference from dunsup's heights, as a share of the highest."""
    X, found = blobs(n_rows, n_columns, 20, np.float64), []

    def by_fastcluster():
        import fastcluster

        # Its form that holds no matrix is the faster one for few columns.
        is_direct = linkage in ("ward", "centroid") and n_columns <= 16
        return (fastcluster.linkage_vector if is_direct else fastcluster.linkage)(X, linkage)[:, 2]

    def by_quitefastmst():
        """It stops at the spanning tree, while dunsup goes on to the hierarchy and the labels."""
        import quitefastmst

        return quitefastmst.mst_euclid(X)[0]

    def loss(heights):
        found.append(np.sort(heights))
        difference = abs(found[-1] - found[0]).max() / found[0][-1]
        assert difference < 1e-9, "The heights differ."
        return difference

    model = du.AgglomerativeClustering(20, linkage=linkage)
    peer = {"quitefastmst": by_quitefastmst} if linkage == "single" else {}
    contenders = {"dunsup": lambda: model.fit(X).distances_}
    return Contest(contenders | (peer or {"fastcluster": by_fastcluster}), loss)


def spectral():
    """The loss is 1 less the adjusted Rand index with the blobs that the rows were drawn from."""
    random = np.random.default_rng(0)
    truth = random.integers(10, size=50_000)
    X = 2 * random.standard_normal((10, 10))[truth] + random.standard_normal((50_000, 10))
    # Its default solver factors the Laplacian, which takes many times as long.
    peer = sklearn.cluster.SpectralClustering(
        10, affinity="nearest_neighbors", eigen_solver="lobpcg", n_jobs=-1, random_state=0
    )
    contenders = {
        "dunsup": lambda: du.SpectralClustering(10, random_state=0).fit_predict(X),
        "scikit-learn": lambda: peer.fit_predict(X),
    }
    return Contest(contenders, lambda labels: 1 - adjusted_rand_score(truth, labels))


def beyond_memory():
    with tempfile.TemporaryDirectory() as folder:
        yield command("generate blobs --rows 40000000 --columns 8 -o blobs.zarr", folder)
        for method, run in ("agglomerative", ""), ("spectral", " --workers 2"):
            fit = f"fit {method} blobs.zarr --n-clusters 8 --exact false --write {method}.parquet"
            yield command(f"{fit} --memory-limit 1GB --quiet{run}", folder)


case("ward-50kx8", partial(hierarchy, "ward", 50_000, 8))
case("ward-20kx128", partial(hierarchy, "ward", 20_000, 128))
case("average-20kx8", partial(hierarchy, "average", 20_000, 8))
case("single-1Mx3", partial(hierarchy, "single", 1_000_000, 3))
case("spectral-50kx10", spectral)
report("summaries-40Mx8-peak-memory", beyond_memory)
