"""Variational LDA, pLSA and LSA on 20 Newsgroups. Ours run with their defaults."""

import os
from functools import partial
from typing import Any

import gensim
import numpy as np
import scipy.sparse
import sklearn.decomposition
from sklearn.feature_extraction.text import TfidfTransformer

import dunsup as du
from benchmarks.corpora import newsgroups
from benchmarks.harness import Contest, case
from dunsup.topics.completion import held_out_perplexity

N_TOPICS = 20


def variational(method: str) -> Contest:
    """Both priors are 1 / topics for all. The loss is the perplexity of the test posts.

    The peers stop short of our perplexity, which flatters their times.
    """
    train, test, words = newsgroups()
    ours = du.LatentDirichletAllocation(N_TOPICS, learning_method=method, random_state=0)
    theirs = partial(
        sklearn.decomposition.LatentDirichletAllocation, N_TOPICS, n_jobs=-1, random_state=0
    )
    contenders = {"dunsup": partial(ours.fit, train)}
    if method == "batch":
        contenders["scikit-learn"] = partial(theirs().fit, train)
    else:
        # Every batch costs it an update of all topics and a round of its workers.
        online = theirs(learning_method="online", batch_size=1024, max_iter=5)
        contenders["scikit-learn"] = partial(online.fit, train)
        contenders["gensim"] = partial(
            gensim.models.LdaMulticore,
            list(gensim.matutils.Sparse2Corpus(train, documents_columns=False)),
            N_TOPICS,
            dict(enumerate(words)),
            workers=os.cpu_count(),
            passes=5,
            eval_every=None,
            random_state=0,
        )

    def loss(model: Any) -> float:
        topics = model.components_ if hasattr(model, "components_") else model.get_topics()
        return held_out_perplexity(topics, 1 / N_TOPICS, test)

    return Contest(contenders, loss)


def plsa() -> Contest:
    """The loss is minus the log-likelihood of a token, with the mixes that each gives."""
    counts = newsgroups().train.astype(np.float32)  # In which the peer is quickest.
    entries = scipy.sparse.coo_array(counts)

    def factors(model: Any) -> tuple[np.ndarray, np.ndarray]:
        return model.fit_transform(counts), model.components_

    def loss(found: tuple[np.ndarray, np.ndarray]) -> float:
        mixes, topics = (factor.astype(np.float64) for factor in found)
        rates = np.einsum("ik,ki->i", mixes[entries.row], topics[:, entries.col])
        chances = rates / (mixes @ topics.sum(axis=1))[entries.row]
        return -np.average(np.log(np.maximum(chances, 1e-12)), weights=entries.data)

    nmf = sklearn.decomposition.NMF(
        N_TOPICS, solver="mu", beta_loss="kullback-leibler", random_state=0
    )
    contenders = {
        "dunsup": partial(factors, du.PLSA(N_TOPICS, random_state=0)),
        "scikit-learn": partial(factors, nmf),
    }
    return Contest(contenders, loss)


def lsa() -> Contest:
    """The loss is the largest relative error of 100 singular values."""
    counts = newsgroups().train

    def arpack(dtype: type) -> Any:
        rows = TfidfTransformer().fit_transform(counts.astype(dtype))
        return sklearn.decomposition.TruncatedSVD(100, algorithm="arpack").fit(rows)

    exact = arpack(np.float64).singular_values_
    contenders = {
        "dunsup": partial(du.LSA(100, random_state=0).fit, counts),
        "scikit-learn": partial(arpack, np.float64),
        "scikit-learn, float32": partial(arpack, np.float32),
    }
    return Contest(
        contenders, lambda model: np.abs(model.singular_values_ / exact - 1).max(), good_enough=0.01
    )


case("lda-batch", partial(variational, "batch"))
case("lda-online", partial(variational, "online"))
case("plsa", plsa)
case("lsa", lsa)
