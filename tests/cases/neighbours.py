import numpy as np
import sklearn.cluster
import sklearn.neighbors

import dunsup as du
from tests.cases import Case, X, k_means, same_partition_as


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


CASES = {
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
}
