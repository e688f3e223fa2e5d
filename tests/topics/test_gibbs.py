import itertools
import os
import signal
import subprocess
import sys
from functools import partial

import dask
import distributed
import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from scipy.special import gammaln

from dunsup.engine import settings
from dunsup.engine.checkpoint import checkpointed
from dunsup.engine.inputs import as_dataset, weighted
from dunsup.engine.local import local_cluster
from dunsup.topics.gibbs import collapsed_gibbs, visits
from dunsup.topics.gibbs.census import census_of
from dunsup.topics.gibbs.chain import Chain
from dunsup.topics.gibbs.layout import SAMPLERS, Layout
from tests.rows import after_iterations, in_blocks, interrupt

each_sampler = pytest.mark.parametrize("sampler", SAMPLERS)


def corpus(n_documents=150, n_words=120, n_topics=4, length=60, alpha=0.2, beta=0.05):
    random = np.random.default_rng(0)
    topics = random.dirichlet(np.full(n_words, beta), n_topics)
    mixes = random.dirichlet(np.broadcast_to(alpha, n_topics), n_documents)
    return random.poisson(length * mixes @ topics).astype(float)


def fit(data, **changes):
    options = {"n_topics": 4, "alpha": 0.2, "beta": 0.05, "n_shards": 2, "max_iter": 6} | changes
    with as_dataset(data).cached_floats() as rows, checkpointed("lda", options, rows, 0) as seed:
        return collapsed_gibbs(
            rows, **{"optimize_priors": False, "evaluate_every": 2, "seed": seed} | options
        )


def start(X, n_topics, n_shards, sampler, alpha=0.2, beta=0.05):
    data = as_dataset(X)
    census = data.sum(census_of)
    layout = Layout.of(census, n_topics, n_shards, alpha, beta, sampler)
    return Chain.start(data, census, layout, alpha, beta, seed=0), census


def log_joint(of_documents, of_words, alpha, beta):
    def dirichlet_multinomial(counts, prior):
        prior = np.broadcast_to(prior, counts.shape[-1])
        each = (gammaln(counts + prior) - gammaln(prior)).sum(axis=(-2, -1))
        return each - (gammaln(counts.sum(-1) + prior.sum()) - gammaln(prior.sum())).sum(-1)

    return dirichlet_multinomial(of_documents, alpha) + dirichlet_multinomial(of_words, beta)


def counted(owners, topics, shape):
    return scipy.sparse.coo_array((np.ones(len(topics)), (owners, topics)), shape).toarray()


def assert_matches_posterior(sampler, X, alpha, beta, background, n_samples, statistic):
    """Sample a corpus that can be enumerated, beside `background` tokens of another shard."""
    kind, n_topics = SAMPLERS[sampler], len(alpha)
    tokens = kind.arrange(scipy.sparse.csc_array(X))
    documents, words = tokens[:2]
    states = np.array(list(itertools.product(range(n_topics), repeat=len(words))))
    chosen = np.eye(n_topics, dtype=np.int8)[states]
    of_documents, of_words = (
        np.einsum("td,stk->sdk", np.eye(n)[owners], chosen)
        for n, owners in zip(X.shape, (documents, words), strict=True)
    )
    floor = background + X.shape[1] * beta
    logs = gammaln(of_documents + alpha).sum(axis=(1, 2)) + gammaln(of_words + beta).sum(
        axis=(1, 2)
    )
    logs -= gammaln(of_words.sum(axis=1) + floor).sum(axis=1)
    posterior = np.exp(logs - logs.max())

    topics = np.zeros(len(words), np.uint16)
    counts = [kind.counts.blank(X.sum(axis=axis), n_topics) for axis in (1, 0)]
    for of_owners, owners in zip(counts, (documents, words), strict=True):
        kind.counts.add(of_owners, owners, topics)
    totals, samples = np.bincount(topics, minlength=n_topics) + floor, []
    for seed in np.random.default_rng(0).integers(2**62, size=4 * n_samples):
        kind.sample(tokens, topics, *counts, totals, alpha, beta, seed)
        samples.append(topics.copy())
    expected = np.bincount(statistic(states), posterior * n_samples / posterior.sum())
    seen = np.bincount(statistic(np.array(samples[3::4], int)), minlength=len(expected))
    rare = expected < 5
    pooled = [np.r_[times[~rare], times[rare].sum()][: len(rare)] for times in (seen, expected)]
    assert scipy.stats.chisquare(*pooled).pvalue > 1e-3


@each_sampler
@pytest.mark.parametrize("background", [0, [300, 500, 400]], ids=["alone", "with rejection"])
def test_long_run_frequencies_are_the_exact_posterior(sampler, background):
    X, alpha = np.array([[2, 1, 0], [0, 1, 1]]), np.array([0.4, 0.9, 1.5])
    assert_matches_posterior(
        sampler, X, alpha, 0.7, np.array(background), 10_000, lambda z: z @ 3 ** np.arange(5)
    )


@each_sampler
def test_more_topics_than_lanes_have_the_exact_posterior(sampler):
    alpha = np.random.default_rng(1).uniform(0.01, 0.1, 37)

    def statistic(z):
        return 4 * z[:, 0] + 2 * (z[:, 0] == z[:, 1]) + (z[:, 1] == z[:, 2])

    assert_matches_posterior(
        sampler, np.array([[1, 1], [0, 1]]), alpha, 0.3, np.linspace(1, 3, 37), 8_000, statistic
    )


@each_sampler
def test_whole_batches_of_tokens_have_the_exact_posterior(sampler):
    X = np.eye(9, dtype=int) + np.eye(9, k=1, dtype=int)

    def statistic(z):
        return 3 * z.sum(axis=1) + z[:, 0] + z[:, 16]

    assert_matches_posterior(
        sampler, X, np.array([0.8, 1.6]), 1.0, np.array([200, 150]), 6_000, statistic
    )


def assignments(block, index, n_shards):
    places = map(visits.tokens_piece, range(n_shards))
    return [[(*block[place][:2], *block[place + 1]) for place in places]]


@each_sampler
@pytest.mark.parametrize(("n_topics", "n_shards"), [(1, 1), (5, 3), (70, 2), (3, 8)])
def test_after_every_sweep_the_counts_are_those_of_the_assignments(sampler, n_topics, n_shards):
    X = corpus()
    X[7], X[8, 3] = 0, 400
    with settings.override(block_size=50_000):
        chain, census = start(X, n_topics, n_shards, sampler)
    layout = chain.layout
    for _ in range(4):
        chain = chain.swept(X.shape[1], seed=1)
        of_words, of_documents, recovered = 0, [], []
        stored = chain.blocks.sum(visits.counts_of, sampler, n_topics)
        for cells, counts in zip(chain.blocks.sum(assignments, n_shards), stored, strict=True):
            tokens = [(d, layout.words[layout.span(s)][w], z) for s, (d, w, z) in enumerate(cells)]
            documents, words, topics = map(np.concatenate, zip(*tokens, strict=True))
            of_words += counted(topics, words, (n_topics, X.shape[1]))
            of_documents.append(counted(documents, topics, counts.shape))
            recovered.append(counted(documents, words, (counts.shape[0], X.shape[1])))
            np.testing.assert_array_equal(counts.toarray(), of_documents[-1])
        np.testing.assert_array_equal(chain.counts(X.shape[1]), of_words)
        np.testing.assert_array_equal(np.vstack(recovered), X[X.any(axis=1)])
        expected = log_joint(np.vstack(of_documents), of_words, 0.2, 0.05) / X.sum()
        assert chain.summary(census).log_likelihood(chain.alpha, 0.05) == pytest.approx(expected)


def test_shards_are_balanced_by_tokens():
    X = np.random.default_rng(0).poisson(20 / np.arange(1, 2001), (50, 2000)).astype(float)
    layout = start(X, 2, 4, None)[0].layout
    sizes = [X[:, layout.words[layout.span(shard)]].sum() for shard in range(4)]
    assert max(sizes) - min(sizes) <= 1


def test_the_priors_that_made_the_corpus_are_learnt():
    alpha = np.array([0.1, 0.2, 0.4, 0.8])
    run = partial(fit, corpus(1500, 400, alpha=alpha), alpha=1, beta=1, optimize_priors=True)
    chains = [run(max_iter=200, seed=seed) for seed in range(3)]  # One may stay in a poor mode.
    learnt = max(chains, key=lambda chain: chain.history[-1])
    np.testing.assert_allclose(np.sort(learnt.alpha), alpha, rtol=0.2)
    assert learnt.beta == pytest.approx(0.05, rel=0.25)
    assert len(learnt.history) == 100


@pytest.mark.parametrize("n_topics", [4, 600])
def test_no_bit_depends_on_the_blocks_the_scheduler_or_the_memory(n_topics, on_cluster):
    X, run = corpus(600), partial(fit, n_topics=n_topics, n_shards=3)
    with settings.override(block_size=60_000):
        expected = run(X)
        np.testing.assert_equal(run(in_blocks(X, [1, 0, 250, 349, 0], known=False)), expected)
        for config in {"scheduler": "sync"}, {"num_workers": 4, "dunsup.memory-limit": "1.2MB"}:
            with dask.config.set(config):
                np.testing.assert_equal(run(scipy.sparse.csr_array(X)), expected)
        with on_cluster():
            np.testing.assert_equal(run(X), expected)


def test_a_fresh_process_gives_the_same_counts():
    program = "from tests.topics.test_gibbs import *; print(fit(corpus()).counts.tolist())"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.strip() == str(fit(corpus()).counts.tolist())


def test_whole_weights_repeat_documents():
    X, weights = corpus(), np.arange(150) % 3
    np.testing.assert_equal(
        fit(weighted(as_dataset(X), weights)), fit(np.repeat(X, weights, axis=0))
    )


@pytest.mark.parametrize("n_topics", [4, 600])
def test_a_chain_resumes_to_the_same_bits_even_on_other_workers(n_topics, on_cluster, tmp_path):
    X, run = corpus(), partial(fit, n_topics=n_topics, max_iter=5)
    expected = run(X)
    with settings.override(checkpoint_directory=tmp_path, checkpoint_interval="0s"):
        with pytest.raises(KeyboardInterrupt), after_iterations(3, interrupt):
            run(X)
        assert list(tmp_path.rglob("held-*"))
        with on_cluster():
            np.testing.assert_equal(run(X), expected)
    assert not list(tmp_path.iterdir())


def test_a_killed_worker_costs_only_time_and_counts_never_reach_the_client(tmp_path, monkeypatch):
    X, gathered, gather = corpus(300, 5000), [], distributed.Client.gather
    expected = fit(X, n_shards=4)

    def watched_gather(*args, **options):
        result = gather(*args, **options)
        gathered.append(len(distributed.protocol.pickle.dumps(result)))
        return result

    monkeypatch.setattr(distributed.Client, "gather", watched_gather)
    with local_cluster(2) as cluster, distributed.Client(cluster) as client:
        for directory in None, tmp_path:
            client.wait_for_workers(2)
            victim = next(iter(client.run(os.getpid).values()))
            with (
                settings.override(checkpoint_directory=directory, checkpoint_interval="0s"),
                after_iterations(3, partial(os.kill, victim, signal.SIGKILL)),
            ):
                np.testing.assert_equal(fit(X, n_shards=4), expected)
    # For each fit, only the words' frequencies and the final counts are large.
    assert sum(size > 10_000 for size in gathered) == 4


@pytest.mark.parametrize("n_topics", [4, 600])
def test_a_document_of_a_million_tokens_works(n_topics):
    X = corpus(20)
    X[3] = 8400
    np.testing.assert_array_equal(
        fit(X, n_topics=n_topics, max_iter=2).counts.sum(axis=0), X.sum(axis=0)
    )


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1, 2], [3, -1]], "row 1, column 1: the count -1 is negative"),
        ([[1, 0.37], [3, 1]], "row 0, column 1: the count 0.37 is not a whole number.*TF-IDF"),
        ([[1, np.nan]], "row 0, column 1: the value is missing"),
        ([[0, 0], [0, 0]], "no words"),
        (np.full((3, 2), 2**30, np.int32), "2,147,483,648 tokens.*at most 2,147,483,647"),
        (
            np.full((3, 1), 2**30, np.int32),
            "3,221,225,472 tokens.*at most 2,147,483,647 of one word",
        ),
    ],
)
def test_what_cannot_be_sampled_is_refused_with_the_cure(X, message):
    with pytest.raises(ValueError, match=message):
        fit(np.array(X))
