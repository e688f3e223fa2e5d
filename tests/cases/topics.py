import numpy as np
import sklearn.decomposition
import sklearn.feature_extraction.text
import sklearn.pipeline

import dunsup as du
from tests.cases import Case, word_counts


def has_planted_mixes(mixes):
    share = word_counts()[:, :2].sum(axis=1) / 30
    np.testing.assert_allclose(
        mixes[:, np.argmax(share @ mixes / mixes.sum(axis=0))], share, atol=0.04
    )


def lda(**parameters):
    return du.LatentDirichletAllocation(2, random_state=0, **parameters)


CASES = {
    "lda": Case(
        lda(max_iter=60, n_shards=2),
        has_planted_mixes,
        True,
        True,
        make_rows=word_counts,
        # The checks feed fractions, which Gibbs sampling refuses. tests/topics rounds them for it.
        parameters_to_check={"learning_method": "batch"},
    ),
    "lda-batch": Case(
        lda(learning_method="batch"), has_planted_mixes, True, True, make_rows=word_counts
    ),
    "lda-online": Case(
        lda(learning_method="online"), has_planted_mixes, True, True, make_rows=word_counts
    ),
    "plsa": Case(du.PLSA(2, random_state=0), has_planted_mixes, True, True, make_rows=word_counts),
    "lsa": Case(
        du.LSA(2),
        sklearn.pipeline.make_pipeline(
            sklearn.feature_extraction.text.TfidfTransformer(),
            sklearn.decomposition.TruncatedSVD(2, algorithm="arpack"),
        ),
        make_rows=word_counts,
    ),
}
