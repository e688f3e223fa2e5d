"""The latent Dirichlet allocation estimator."""

from __future__ import annotations

import copy
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
import scipy.sparse
import scipy.special
from sklearn.utils.validation import check_is_fitted

from dunsup.engine import Dataset, Schema
from dunsup.engine.checkpoint import require_shared_directory
from dunsup.engine.inputs import weighted
from dunsup.estimator import RowFunction
from dunsup.estimator.parameters import (
    Count,
    Fraction,
    NonNegative,
    Positive,
    Rule,
    Seed,
    draw_seed,
)
from dunsup.numerics.arrays import Matrix, Vector
from dunsup.topics.base import MixedTopics
from dunsup.topics.completion import held_out_perplexity
from dunsup.topics.counts import Totals, as_counts, totals_of
from dunsup.topics.gibbs import collapsed_gibbs
from dunsup.topics.inference import Inference, Updates, require_room
from dunsup.topics.seeding import first_topics
from dunsup.topics.tables import WordTable
from dunsup.topics.variational import Online, Progress, Stopping, Variational, batch

Prior: TypeAlias = Annotated[float, Rule("from 1e-9 to 1e9", lambda x: 1e-9 <= x <= 1e9)]

_MAX_ITER = {"gibbs": 500, "batch": 100, "online": 10}
_EVALUATE_EVERY = {"gibbs": 50, "batch": 1, "online": 0}
_GIBBS_WORD_PRIOR = 0.01
_LEAST_TOKENS = 100_000


class _MixesOrTokens:
    """Adds `normalize`. In the estimator itself, `set_output` would compute lazy results."""

    _normalize = True

    def transform(self: Any, X: Any, *, normalize: bool = True) -> Any:
        """Each document's mix of topics, from its own words alone. The result is lazy if `X` is.

        Without `normalize` it is the document's tokens in each topic, plus the prior.
        """
        model = copy.copy(self)
        model._normalize = normalize
        return MixedTopics.transform(model, X)


class LatentDirichletAllocation(_MixesOrTokens, MixedTopics):
    """Find topics in counts of words, and each document's mix of them: LDA.

    Collapsed Gibbs sampling gives the best topics. It keeps a topic for each token, which spills
    to disk, and divides the table of topics x words among the workers. The variational methods
    take fractional counts too, keep nothing for a document, and hold that table in each process.
    All decode the input once.

    Parameters
    ----------
    n_components : int
        The number of topics.
    doc_topic_prior : float, optional
        Alpha, the prior of a document's mix. By default 1 / n_components.
    topic_word_prior : float, optional
        Beta, the prior of a topic's words. By default 0.01 for "gibbs", and else 1 / n_components.
    learning_method : str
        "gibbs", or variational Bayes on all documents at once ("batch") or on a few ("online").
    max_iter : int, optional
        By default 500 sweeps of "gibbs", up to 100 iterations of "batch" or 10 epochs of "online".
    evaluate_every : int, optional
        The iterations between two entries of the history. By default 50 for "gibbs" and 1 for
        "batch". At 0 or less, the default for "online", only the last has an entry.
    perp_tol : float, optional
        A variational fit stops when its perplexity changes by less than this from one entry of the
        history to the next. By default 0.05% of the perplexity.
    n_shards : int, optional
        For "gibbs": the parts of the vocabulary that are sampled at the same time. By default it
        follows the number of threads.
    optimize_priors : bool
        For "gibbs": whether to learn both priors, with an alpha for each topic.
    learning_decay : float
        Online update number t has the weight (learning_offset + t) ** -learning_decay.
    learning_offset : float
        How much the first online updates are held back.
    batch_size : int, optional
        The documents of an online update. By default a 16th of them, from 128 to 2,048.
    total_samples : float
        The documents of the whole stream, for `partial_fit`.
    mean_change_tol : float
        Inferring a document ends when its topics change by less than this many tokens on average.
    max_doc_update_iter : int
        The most updates in inferring a document. `fit` needs fewer, and makes fewer.
    random_state : int, optional
        The seed.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        How often each topic gave each word, plus the prior.
    exp_dirichlet_component_ : array of shape (n_components, n_features)
        exp(E log p) of each word in each topic.
    topic_shares_ : array of shape (n_components,)
        Each topic's share of the tokens.
    doc_topic_prior_ : float, or array of shape (n_components,) if it was learned
    topic_word_prior_ : float
    history_ : array
        For each token, the log-probability of the words with their topics for "gibbs", and else
        the variational bound on that of the words. In a "batch" fit it never falls.
    bound_ : float
        The perplexity that the last entry of `history_` amounts to. `partial_fit` sets neither.
    n_iter_, n_batch_iter_ : int
        The iterations of `fit`, and the number of the next variational update.
    n_shards_ : int
        For "gibbs".

    Examples
    --------
    >>> counts = [[9, 5, 0, 0], [6, 3, 0, 0], [0, 0, 4, 9], [0, 0, 3, 8]]
    >>> model = LatentDirichletAllocation(2, learning_method="batch", random_state=0).fit(counts)
    >>> sorted(model.top_words(2, ["cat", "dog", "bond", "stock"]))
    [['cat', 'dog'], ['stock', 'bond']]
    """

    method = "lda"

    doc_topic_prior_: Any
    topic_word_prior_: float

    def __init__(
        self,
        n_components: Count = 10,
        *,
        doc_topic_prior: Prior | None = None,
        topic_word_prior: Prior | None = None,
        learning_method: Literal["gibbs", "batch", "online"] = "gibbs",
        max_iter: Count | None = None,
        evaluate_every: int | None = None,
        perp_tol: NonNegative | None = None,
        n_shards: Count | None = None,
        optimize_priors: bool = False,
        learning_decay: Fraction = 0.7,
        learning_offset: NonNegative = 10.0,
        batch_size: Count | None = None,
        total_samples: Positive = 1e6,
        mean_change_tol: NonNegative = 1e-3,
        max_doc_update_iter: Count = 100,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.doc_topic_prior = doc_topic_prior
        self.topic_word_prior = topic_word_prior
        self.learning_method = learning_method
        self.max_iter = max_iter
        self.evaluate_every = evaluate_every
        self.perp_tol = perp_tol
        self.n_shards = n_shards
        self.optimize_priors = optimize_priors
        self.learning_decay = learning_decay
        self.learning_offset = learning_offset
        self.batch_size = batch_size
        self.total_samples = total_samples
        self.mean_change_tol = mean_change_tol
        self.max_doc_update_iter = max_doc_update_iter
        self.random_state = random_state

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Go through `X` once with online updates, whatever `learning_method` is."""
        first = not hasattr(self, "components_")
        with self._training(X, sample_weight, reset=first) as data:
            self._check_options("online")
            require_room(data.n_features, self.n_components)
            with as_counts(data).cached_floats() as documents:
                totals = totals_of(documents, allow_empty=not first)
                if first:
                    self._begin("online", draw_seed(self.random_state))
                    start = Progress(self._first_topics(documents, totals), 0, np.empty(0))
                else:
                    start = Progress(self._topics(), self.n_batch_iter_ - 1, np.empty(0))
                end = self._online().once(documents, start, self.total_samples)
                self.n_rows_ = documents.n_rows + (0 if first else self.n_rows_)
            for name in "history_", "bound_", "n_shards_":
                if hasattr(self, name):
                    delattr(self, name)
            self._adopt(end.topics.T, end.n_updates)
        return self

    def perplexity(self, X: Any, sample_weight: Any = None) -> float:
        """The perplexity of half of each document's tokens, given the other half.

        Pass documents that the model was not fitted on. Lower is better. The halves follow from a
        document's content, so models of any method and any number of topics can be compared.
        """
        data = self._matched(X)
        return held_out_perplexity(self.components_, self.doc_topic_prior_, data, sample_weight)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The variational lower bound on the log-likelihood of the documents."""
        documents = as_counts(weighted(self._matched(X), sample_weight))
        return self._variational().bound(documents, self._topics())

    @property
    def exp_dirichlet_component_(self) -> Matrix:
        check_is_fitted(self)
        digamma, totals = scipy.special.digamma, self.components_.sum(axis=1, keepdims=True)
        return np.exp(digamma(self.components_) - digamma(totals))

    @property
    def _every(self) -> int:
        every = self.evaluate_every
        return _EVALUATE_EVERY[self.learning_method] if every is None else every

    def _fit(self, data: Dataset, X: Any, earlier: Any = None) -> None:
        method = self.learning_method
        self._check_options(method)
        max_iter = self.max_iter or _MAX_ITER[method]
        stop = Stopping(max_iter, self._every if self._every > 0 else max_iter, self.perp_tol)
        shares = None if earlier is None else earlier._token_shares()
        self.history_ = (self._sample if method == "gibbs" else self._climb)(data, stop, shares)
        with np.errstate(over="ignore"):
            self.bound_ = float(np.exp(-self.history_[-1]))

    def _sample(self, data: Dataset, stop: Stopping, shares: Matrix | None) -> Vector:
        require_shared_directory()
        with self._iterating(data, shares) as (documents, seed):
            n_tokens = totals_of(documents).n_tokens
            self._begin("gibbs", seed)
            found = collapsed_gibbs(
                documents,
                n_topics=self.n_components,
                alpha=self.doc_topic_prior_,
                beta=self.topic_word_prior_,
                n_shards=self.n_shards,
                max_iter=stop.max_iter,
                optimize_priors=self.optimize_priors,
                evaluate_every=stop.every,
                seed=seed,
                earlier=None if shares is None else _whole_counts(shares, n_tokens),
            )
        if self.optimize_priors:
            self.doc_topic_prior_, self.topic_word_prior_ = found.alpha, float(found.beta)
        self.n_shards_, self.n_iter_ = found.n_shards, found.n_iter
        self._adopt(np.add(found.counts, self.topic_word_prior_, out=found.counts), 0)
        return np.asarray(found.history)

    def _climb(self, data: Dataset, stop: Stopping, shares: Matrix | None) -> Vector:
        require_room(data.n_features, self.n_components)
        with self._iterating(as_counts(data), shares) as (documents, seed):
            totals = totals_of(documents)
            self._begin(self.learning_method, seed)
            is_online = self.learning_method == "online"
            fit = self._online().fit if is_online else partial(batch, self._variational())
            start = partial(self._first_topics, documents, totals, shares)
            end, self.n_iter_ = fit(documents, start, totals.n_tokens, stop)
        self._adopt(end.topics.T, end.n_updates)
        return end.history

    def _check_options(self, method: str) -> None:
        if method == "gibbs" and self.perp_tol is not None:
            raise ValueError(
                "perp_tol stops a variational fit, and the Gibbs sampler makes max_iter sweeps. "
                'Leave it out, or set learning_method to "batch" or "online".'
            )
        for name in "n_shards", "optimize_priors":
            if method != "gibbs" and getattr(self, name):
                raise ValueError(
                    f"{name} is an option of the Gibbs sampler, and this fit is variational. "
                    'Leave it out, or call fit with learning_method="gibbs".'
                )

    def _begin(self, method: str, seed: int) -> None:
        even = 1 / self.n_components
        word_prior = _GIBBS_WORD_PRIOR if method == "gibbs" else even
        self.doc_topic_prior_ = float(self.doc_topic_prior or even)
        self.topic_word_prior_ = float(self.topic_word_prior or word_prior)
        self._seed_, self.n_iter_ = seed, 0

    def _adopt(self, components: Matrix, n_updates: int) -> None:
        self.components_, self.n_batch_iter_ = np.ascontiguousarray(components), n_updates + 1
        priors = self.n_features_in_ * self.topic_word_prior_
        tokens = np.maximum(self.components_.sum(axis=1) - priors, np.finfo(np.float64).tiny)
        self.topic_shares_ = tokens / tokens.sum()

    def _first_topics(
        self, documents: Dataset, totals: Totals, shares: Matrix | None = None
    ) -> Matrix:
        topics = first_topics(documents, totals, self.n_components, self._seed_, shares)
        return np.add(topics, self.topic_word_prior_, out=topics)

    def _topics(self) -> Matrix:
        return np.ascontiguousarray(self.components_.T)

    def _variational(self) -> Variational:
        n_topics = len(self.components_) if hasattr(self, "components_") else self.n_components
        prior = np.full(n_topics, self.doc_topic_prior_)
        updates = Updates(prior, True, self.max_doc_update_iter, self.mean_change_tol)
        return Variational(updates, self.topic_word_prior_)

    def _online(self) -> Online:
        schedule = self.batch_size, self.learning_offset, self.learning_decay
        return Online(self._variational(), *schedule, self._seed_)

    def _transformation(self, schema: Schema) -> RowFunction:
        if hasattr(self, "n_shards_"):  # Sampled topics are a point, and not a distribution.
            inference = Inference(WordTable.of_means(self._topics()), self._variational().updates)
        else:
            inference, _ = self._variational().inference(self._topics())
        mixes = partial(inference.mixes, normalize=self._normalize)
        return RowFunction(mixes, self._topic_schema(schema.dtype))


def _whole_counts(shares: Matrix, n_tokens: float) -> scipy.sparse.csr_array:
    """Counts in these proportions, rounded so that what the prior alone gave is left out."""
    return scipy.sparse.csr_array(np.rint(shares * max(n_tokens, _LEAST_TOKENS)).astype(np.int64))
