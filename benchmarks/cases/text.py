"""Counting words against scikit-learn, and vocabularies and corpora that strain memory."""

import gzip
import json
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import sklearn.feature_extraction.text as peer

import dunsup as du
from benchmarks.commands import command
from benchmarks.corpora import TEXT
from benchmarks.harness import Contest, case, report

POSTS = TEXT / "20newsgroups.jsonl.gz"
SETTINGS = {
    "defaults": {},
    "pruned": {"stop_words": "english", "min_df": 5, "max_df": 0.5},
    "bigrams": {"ngram_range": (1, 2), "min_df": 2},
    "own-pattern": {"token_pattern": "[a-z]{3,}"},
}


def posts():
    with gzip.open(POSTS, "rt", encoding="utf-8") as lines:
        return [json.loads(line)["text"] for line in lines]


def cells_unlike(expected):
    return lambda matrix: (abs(matrix - expected) > 1e-12).nnz


def counting(settings):
    documents = posts()
    contenders = {
        "dunsup": lambda: du.CountVectorizer(**settings).fit_transform(documents),
        "scikit-learn": lambda: peer.CountVectorizer(**settings).fit_transform(documents),
    }
    return Contest(contenders, cells_unlike(contenders["scikit-learn"]()))


def from_the_file():
    contenders = {
        "dunsup": lambda: du.CountVectorizer().fit_transform(du.read(POSTS, text=True)).compute(),
        "json and scikit-learn": lambda: peer.CountVectorizer().fit_transform(posts()),
    }
    return Contest(contenders, cells_unlike(contenders["json and scikit-learn"]()))


def weighting():
    counts = peer.CountVectorizer().fit_transform(posts()).sorted_indices()
    contenders = {
        "dunsup": lambda: du.TfidfTransformer().fit_transform(counts),
        "scikit-learn": lambda: peer.TfidfTransformer().fit_transform(counts),
    }
    return Contest(contenders, cells_unlike(contenders["scikit-learn"]()))


def write_distinct_terms(path, n_terms):
    """Lines of 99 terms that occur nowhere else, and one of 1,000 common ones."""
    with path.open("wb") as file:
        for first in range(0, n_terms, 990_000):
            numbers = np.arange(first, first + 990_000).reshape(-1, 99) + 1000
            numbers = np.c_[numbers, np.arange(len(numbers)) % 1000]
            letters = (numbers[..., None] // 26 ** np.arange(8) % 26 + ord("a")).astype(np.uint8)
            letters[..., -1] = ord(" ")
            letters[:, -1, -1] = ord("\n")
            file.write(letters.tobytes())


def distinct_terms(where):
    with tempfile.TemporaryDirectory() as folder:
        write_distinct_terms(Path(folder, "terms.txt"), 50_000_000)
        outputs = "-o model.zarr --write counts.zarr --quiet"
        yield command(f"fit count terms.txt --text {outputs} --memory-limit 1GB {where}", folder)
        assert len(du.load(Path(folder, "model.zarr")).words_) == 1000


def large_vocabulary():
    model = du.CountVectorizer().fit([f"word{number}" for number in range(1_000_000)])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.zarr")
        steps = {
            "save": lambda: du.save(model, path),
            "load": lambda: du.load(path),
            "load and count a document": lambda: du.load(path).transform(["word7"]),
        }
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            yield f"{name}: {time.perf_counter() - start:.2f} s"
        yield f"file: {sum(file.stat().st_size for file in path.rglob('*')) / 1e6:.1f} MB"


def large_corpus():
    size = "--rows 1000000 --columns 50000 --document-length 200"
    with tempfile.TemporaryDirectory() as folder:
        yield command(f"generate corpus {size} -o corpus.zarr --memory-limit 1GB --quiet", folder)
        yield command("fit tfidf corpus.zarr --memory-limit 1GB --quiet", folder)


for name, settings in SETTINGS.items():
    case(f"text-count-{name}", partial(counting, settings))
case("text-count-from-the-file", from_the_file)
case("text-tfidf", weighting)
report("text-50M-terms-threads", partial(distinct_terms, ""))
report("text-50M-terms-workers", partial(distinct_terms, "--workers 2"))
report("text-million-words", large_vocabulary)
report("text-200M-tokens-generated", large_corpus)
