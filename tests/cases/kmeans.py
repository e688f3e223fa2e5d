import sklearn.cluster

import dunsup as du
from tests.cases import Case, X, k_means, same_partition_as

CASES = {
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
}
