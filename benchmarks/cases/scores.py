"""The exact silhouette against scikit-learn."""

import sklearn.metrics

import dunsup as du
from benchmarks.data import blobs
from benchmarks.harness import Contest, case


def exact_silhouette():
    X = blobs(50_000, 32, 16)
    labels = du.KMeans(16, random_state=0).fit(X).labels_
    exact = du.silhouette_score(X.astype(float), labels)
    contenders = {
        "dunsup": lambda: du.silhouette_score(X, labels),
        "scikit-learn": lambda: sklearn.metrics.silhouette_score(X, labels),
    }
    return Contest(contenders, lambda score: abs(score - exact), good_enough=1e-6)


case("silhouette-50kx32", exact_silhouette)
