"""Collapsed Gibbs sampling against tomotopy, at the same priors and sweeps."""

import os
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import tomotopy

import dunsup as du
from benchmarks.commands import command
from benchmarks.corpora import TEXT, newsgroups
from benchmarks.harness import Contest, case, report
from dunsup.engine.launching.connecting import as_a_job
from dunsup.engine.progress import listening
from dunsup.topics.completion import held_out_perplexity

ALPHA, BETA, SWEEPS = 0.1, 0.01, 200


def ours(train, k, n_shards=None, seed=0):
    model = du.LatentDirichletAllocation(
        k,
        doc_topic_prior=ALPHA,
        topic_word_prior=BETA,
        max_iter=SWEEPS,
        n_shards=n_shards,
        random_state=seed,
    )
    return model.fit(train)


def loaded_peer(train, k, seed=0):
    """A model that holds the documents. Adding them is not timed."""
    model = tomotopy.LDAModel(k=k, alpha=ALPHA, eta=BETA, seed=seed)
    model.optim_interval = 0
    for row in range(train.shape[0]):
        entries = slice(*train.indptr[row : row + 2])
        tokens = np.repeat(train.indices[entries], train.data[entries].astype(int))
        if len(tokens):
            model.add_doc(tokens.astype(str).tolist())
    return model


def trained(model, scheme=tomotopy.ParallelScheme.PARTITION):
    with warnings.catch_warnings(action="ignore"):
        model.train(SWEEPS, workers=os.cpu_count(), parallel=scheme)
    return model


def perplexity(test, model):
    """One evaluator for both: the last sample's topics, and document completion."""
    if isinstance(model, du.LatentDirichletAllocation):
        return held_out_perplexity(model.components_, ALPHA, test)
    topics, columns = np.full((model.k, test.shape[1]), BETA), list(map(int, model.used_vocabs))
    for topic in range(model.k):
        topics[topic, columns] = model.get_topic_word_dist(topic, normalize=False)
    return held_out_perplexity(topics, ALPHA, test)


def speed(k):
    train, test, _ = newsgroups()
    contenders = {"dunsup": partial(ours, train, k)}
    for scheme in tomotopy.ParallelScheme.PARTITION, tomotopy.ParallelScheme.COPY_MERGE:
        models = [loaded_peer(train, k) for _ in range(3)]
        contenders[f"tomotopy, {scheme.name.lower()}"] = lambda m=models, s=scheme: trained(
            m.pop(), s
        )
    return Contest(contenders, partial(perplexity, test), tolerance=0.02)


def every_fifth_held_out(name, vocabulary):
    counts = du.read(TEXT / name, vocabulary=TEXT / vocabulary).compute()
    held_out = np.arange(counts.shape[0]) % 5 == 0
    return counts[~held_out], counts[held_out]


def shards():
    """Held-out perplexity with 50 topics, as the mean of three seeds."""
    corpora = {
        "20 Newsgroups": newsgroups()[:2],
        "KOS": every_fifth_held_out("docword.kos.txt.gz", "vocab.kos.txt"),
        "AP": every_fifth_held_out("ap.ldac.gz", "ap.vocab.txt"),
    }
    for name, (train, test) in corpora.items():
        peer = np.mean([perplexity(test, trained(loaded_peer(train, 50, s))) for s in range(3)])
        line = f"{name}: tomotopy {peer:.0f}"
        for n_shards in 1, 2, 8:
            mean = np.mean([perplexity(test, ours(train, 50, n_shards, s)) for s in range(3)])
            line += f"; {n_shards} shards {mean:.0f} ({mean / peer - 1:+.1%})"
        yield line


def sweep_seconds(counts):
    ends = []

    def note(event):
        if event.unit == "iterations" and not event.finished:
            ends.append(time.perf_counter())

    with as_a_job(memory_limit="1GB"), listening(note):
        du.LatentDirichletAllocation(100, max_iter=4, random_state=0).fit(counts)
    return np.median(np.diff(ends))


def large_corpus():
    """Documents of 200 tokens, 50,000 words and 100 topics, under a limit of 1 GB."""
    for n_documents in 250_000, 500_000, 1_000_000:
        counts, _ = du.make_corpus(
            n_documents, 50_000, n_topics=100, document_length=200, random_state=0
        )
        yield f"{n_documents * 200:,} tokens: {sweep_seconds(counts):.2f} s a sweep"
    with tempfile.TemporaryDirectory() as folder:
        du.write(counts, Path(folder, "corpus.zarr"))
        for where in "", "--workers 2":
            options = "--n-components 100 --max-iter 5 -o model.zarr --overwrite --quiet"
            yield command(f"fit lda corpus.zarr {options} --memory-limit 1GB {where}", folder)


for k in 20, 100, 1000:
    case(f"gibbs-{k}-topics", partial(speed, k))
report("gibbs-shards", shards)
report("gibbs-200M-tokens", large_corpus)
