import numpy as np
import sklearn.feature_extraction.text
import sklearn.impute
import sklearn.preprocessing
from scipy.spatial.distance import pdist

import dunsup as du
from tests.cases import Case, X
from tests.rows import blobs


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
        parameters_to_check={"weights": 2.0},  # The checks' rows have no latitude.
    ),
    "whiten": Case(du.Whitener(), has_mahalanobis_distances),
    "tfidf": Case(du.TfidfTransformer(), has_unit_rows_weighted_by_idf),
}
