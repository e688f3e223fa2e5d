import numpy as np
import pytest
import sklearn.decomposition
from sklearn.feature_extraction.text import TfidfTransformer

import dunsup as du


@pytest.mark.parametrize("sublinear", [False, True])
def test_singular_values_are_within_a_hundredth_of_arpacks(sublinear):
    X = du.make_corpus(3000, 6000, n_topics=12, random_state=0)[0].compute().astype(np.int64)
    rows = TfidfTransformer(sublinear_tf=sublinear).fit_transform(X)
    peer = sklearn.decomposition.TruncatedSVD(40, algorithm="arpack").fit(rows)
    model = du.LSA(40, sublinear_tf=sublinear, random_state=0).fit(X)
    np.testing.assert_allclose(model.singular_values_, peer.singular_values_, rtol=0.01)
    np.testing.assert_allclose(model.transform(X), rows @ model.components_.T, atol=1e-9)
    assert model.topic_shares_.sum() == pytest.approx(1)


def test_singular_values_of_news_are_within_a_hundredth_of_arpacks(shared_data):
    X = du.read(shared_data / "text" / "ap.ldac.gz").compute()
    peer = sklearn.decomposition.TruncatedSVD(100, algorithm="arpack")
    expected = peer.fit(TfidfTransformer().fit_transform(X)).singular_values_
    np.testing.assert_allclose(du.LSA(100, random_state=0).fit(X).singular_values_, expected, 0.01)
