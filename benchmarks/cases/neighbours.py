"""Nearest neighbours, DBSCAN and density peaks."""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.spatial
import sklearn.cluster
import sklearn.neighbors
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

import dunsup as du
from benchmarks.commands import command
from benchmarks.data import SHARED, blobs, fashion_mnist
from benchmarks.harness import Contest, case, report
from benchmarks.peers import tuned_faiss

MIN_SAMPLES, NEIGHBOURS = 10, 10


def cities():
    """Latitude and longitude in radians (GeoNames, CC BY 4.0)."""
    table = pd.read_csv(SHARED / "numeric" / "geonames_cities500.csv.gz")
    return np.radians(table[["latitude", "longitude"]].to_numpy())


def on_sphere(places):
    north, east = places.T
    return np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]


def dbscan(make, eps, metric="euclidean"):
    """The loss is 1 less the adjusted Rand index with dunsup's core rows and their clusters."""
    X, found = make(), []

    def fit(kind, rows, radius, **options):
        model = kind(radius, min_samples=MIN_SAMPLES, **options).fit(rows)
        return model.labels_, model.core_sample_indices_

    def by_package():
        from dbscan import DBSCAN

        labels, is_core = DBSCAN(*euclidean(), MIN_SAMPLES)
        return labels, np.flatnonzero(is_core)

    def euclidean():
        """The package has no haversine, and scikit-learn is faster without."""
        return (X, eps) if metric == "euclidean" else (on_sphere(X), 2 * np.sin(eps / 2))

    def of_cores(labels, cores):
        numbered = np.full(len(X), -1)
        numbered[cores] = pd.factorize(labels[cores])[0]
        return numbered

    def loss(result):
        found.append(of_cores(*result))
        assert len(found) != 2 or np.array_equal(*found), "The result is not scikit-learn's."
        return 1 - adjusted_rand_score(found[0], found[-1])

    peer = partial(fit, sklearn.cluster.DBSCAN, n_jobs=-1)
    contenders = {
        "dunsup": lambda: fit(du.DBSCAN, X, eps, metric=metric),
        "scikit-learn": lambda: peer(*euclidean()),
    }
    if X.shape[1] <= 3:
        contenders["dbscan"] = by_package
    return Contest(contenders, loss)


def mean_distance(distances):
    return float(np.mean(distances))


def neighbours_of_own_rows():
    X = blobs(1_000_000, 3, 20, np.float64)
    peer = partial(sklearn.neighbors.NearestNeighbors, n_neighbors=NEIGHBOURS, n_jobs=-1)
    contenders = {
        "dunsup": lambda: du.NearestNeighbors(NEIGHBOURS).fit(X).kneighbors()[0],
        "SciPy": lambda: scipy.spatial.KDTree(X).query(X, NEIGHBOURS + 1, workers=-1)[0][:, 1:],
        "scikit-learn": lambda: peer().fit(X).kneighbors()[0],
    }
    return Contest(contenders, mean_distance, tolerance=1e-9)


def neighbours_of_images():
    faiss, (X, queries) = tuned_faiss(), np.split(fashion_mnist(), [60_000])
    peer = partial(sklearn.neighbors.NearestNeighbors, n_neighbors=NEIGHBOURS, n_jobs=-1)
    contenders = {
        "dunsup": lambda: du.NearestNeighbors(NEIGHBOURS).fit(X).kneighbors(queries)[0],
        "scikit-learn": lambda: peer().fit(X).kneighbors(queries)[0],
        "faiss, exact in float32": lambda: np.sqrt(faiss.knn(queries, X, NEIGHBOURS)[0]),
    }
    return Contest(contenders, mean_distance, tolerance=1e-5)


def peaks_by_tiles(X, cutoff, tile=64, span=2048):
    """Density and delta by brute force, in tiles that stay in the cache, on a thread a core."""

    def squares(rows, others):
        return scipy.spatial.distance.cdist(rows, others, "sqeuclidean")

    def densities(first):
        rows, sums = scaled[first : first + tile], -1.0
        for start in range(0, len(X), span):
            terms = squares(rows, scaled[start : start + span])
            # The floor keeps subnormal numbers, which are slow, out of the exponential.
            sums += np.exp(
                np.negative(np.minimum(terms, 700, out=terms), out=terms), out=terms
            ).sum(1)
        return sums

    def deltas(first):
        rows = ranked[first : first + tile]
        within = squares(rows, rows)
        within[np.triu_indices(len(rows))] = np.inf
        least = within.min(axis=1)
        for start in range(0, first, span):
            least = np.minimum(
                least, squares(rows, ranked[start : min(first, start + span)]).min(1)
            )
        return np.sqrt(least)

    scaled, firsts, delta = X / cutoff, range(0, len(X), tile), np.empty(len(X))
    with ThreadPoolExecutor(os.cpu_count()) as pool, threadpool_limits(1):
        density = np.concatenate(list(pool.map(densities, firsts)))
        ranked = X[order := np.argsort(-density, kind="stable")]
        delta[order] = np.concatenate(list(pool.map(deltas, firsts)))
    return density, delta


def peaks():
    """Both use the cut-off that dunsup takes from the data, and dunsup's time includes that."""
    X = blobs(50_000, 2, 20, np.float64)
    cutoff = du.DensityPeaks(20).fit(X).cutoff_

    def ours():
        model = du.DensityPeaks(20).fit(X)
        return model.density_, model.delta_

    def loss(result):
        """The sum of the products of density and delta, but for the densest row's."""
        return float(np.sort(result[0] * result[1])[:-1].sum())

    contenders = {"dunsup": ours, "tiled NumPy": partial(peaks_by_tiles, X, cutoff)}
    return Contest(contenders, loss, tolerance=1e-9)


def peaks_at_scale():
    """Ten times the rows, with a cut-off that gives each row as many neighbours."""
    few, many = (blobs(n_rows, 2, 20, np.float64) for n_rows in (100_000, 1_000_000))
    cutoff, times = du.DensityPeaks(20).fit(few).cutoff_, []
    for X in few, many:
        model, seconds = du.DensityPeaks(20, cutoff=cutoff * (len(few) / len(X)) ** 0.5), np.inf
        for _ in range(2):
            start = time.perf_counter()
            model.fit(X)
            seconds = min(seconds, time.perf_counter() - start)
        times.append(seconds)
        yield f"{len(X):,} rows: {seconds:.2f} s, mean density {model.density_.mean():.0f}"
    yield f"ratio {times[1] / times[0]:.1f}"


def dbscan_out_of_core():
    """Whole commands, start-up included: the time, and the largest peak of any of its processes."""
    with tempfile.TemporaryDirectory() as folder:
        rows, _ = du.make_blobs(50_000_000, 2, centers=20, random_state=0)
        du.write(rows, Path(folder) / "blobs.zarr")
        fit = f"fit dbscan blobs.zarr --eps 0.005 --min-samples {MIN_SAMPLES} --memory-limit 1GB"
        apply, first = "apply model.zarr blobs.zarr --memory-limit 1GB -o", None
        for work in f"{fit} -o model.zarr --write", apply:
            for workers in "", "--workers 2":
                yield command(f"{work} labels.zarr --overwrite --quiet {workers}", folder)
                labels = du.read(Path(folder) / "labels.zarr").compute()
                first = labels if first is None else first
                assert np.array_equal(labels, first)
        yield f"all gave the same {first.max() + 1:,} clusters, and {np.mean(first < 0):.1%} noise"


case("dbscan-2Mx3", partial(dbscan, partial(blobs, 2_000_000, 3, 20, np.float64), 0.1))
case("dbscan-cities", partial(dbscan, cities, 20 / 6371, "haversine"))
case("dbscan-100kx64", partial(dbscan, partial(blobs, 100_000, 64, 20), 9.0))
report("dbscan-50Mx2-peak-memory", dbscan_out_of_core)
case("neighbours-1Mx3", neighbours_of_own_rows)
case("neighbours-fashion", neighbours_of_images)
case("density-peaks-50kx2", peaks)
report("density-peaks-1Mx2", peaks_at_scale)
