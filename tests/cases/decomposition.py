import sklearn.decomposition

import dunsup as du
from tests.cases import Case

exact_pca = sklearn.decomposition.PCA(2, svd_solver="full")
CASES = {
    "pca": Case(du.PCA(2), exact_pca),
    "pca-tsqr": Case(du.PCA(2, svd_solver="tsqr"), exact_pca),
    "pca-randomized": Case(
        du.PCA(2, svd_solver="randomized", n_oversamples=1, random_state=0),
        exact_pca,
        iterates=True,
    ),
    "svd": Case(du.TruncatedSVD(2), sklearn.decomposition.TruncatedSVD(2, algorithm="arpack")),
}
