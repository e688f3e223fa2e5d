"""The corpora of the cases, which are read from the folder `shared/data` beside the checkout."""

import gzip
import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import scipy.sparse
from sklearn.feature_extraction.text import CountVectorizer

TEXT = Path(__file__).parents[2] / "shared" / "data" / "text"


class Corpus(NamedTuple):
    """Counts of words, as int64."""

    train: scipy.sparse.csr_array
    test: scipy.sparse.csr_array
    words: list[str]


@cache
def newsgroups() -> Corpus:
    """20 Newsgroups (Ken Lang) in Jason Rennie's split by date: 11,314 and 7,532 posts.

    A word has at least three letters, is in at least 5 training posts, and is no stop word.
    """
    with gzip.open(TEXT / "20newsgroups.jsonl.gz", "rt", encoding="utf-8") as lines:
        posts = list(map(json.loads, lines))
    train, test = ([p["text"] for p in posts if p["split"] == part] for part in ("train", "test"))
    counter = CountVectorizer(token_pattern=r"[a-z]{3,}", stop_words="english", min_df=5)
    counts = counter.fit_transform(train), counter.transform(test)
    train, test = (scipy.sparse.csr_array(matrix).sorted_indices() for matrix in counts)
    return Corpus(train, test, counter.get_feature_names_out().tolist())
