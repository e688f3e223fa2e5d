import gzip
import json
import pickle
import uuid
from functools import partial

import cloudpickle
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn.feature_extraction.text as peer
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import dunsup as du
from dunsup.engine import Block, Dataset, Schema, settings
from dunsup.engine.progress import listening
from dunsup.text import analysis, lexicon
from tests.rows import reads


def corpus(n_documents=300, n_words=400):
    random = np.random.default_rng(0)
    words = ["the", "And", "a", "café", "Ünï", "42", "x_y", *(f"w{i}" for i in range(n_words))]
    chances = 1 / np.arange(1, len(words) + 1)
    return [
        random.choice([" ", ", ", ".\n"]).join(
            random.choice(words, random.integers(30), p=chances / chances.sum())
        )
        for _ in range(n_documents)
    ]


DOCUMENTS = corpus()


def in_blocks(documents, count, log=None):
    def load(index):
        if log:
            (log / f"{index}-{uuid.uuid4().hex}").touch()
        return Block.of_text(pa.array(pieces[index], pa.large_string()))

    pieces = np.array_split(np.array(documents, object), count)
    loaders = [partial(load, index) for index in range(count)]
    return Dataset.from_loaders(loaders, Schema.of_text(), block_rows=10, block_bytes=1000)


def assert_equal(counts, expected):
    counts = counts.compute() if isinstance(counts, Dataset) else counts
    assert (counts.shape, counts.dtype) == (expected.shape, expected.dtype)
    assert (counts != expected).nnz == 0


@pytest.mark.filterwarnings("ignore:The parameter 'token_pattern'")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lowercase": False},
        {"stop_words": "english", "min_df": 3, "max_df": 0.3},
        {"stop_words": ["w1", "w2"], "ngram_range": (1, 3), "min_df": 0.01},
        {"ngram_range": (2, 2), "max_df": 1},
        {"max_features": 5},
        {"max_features": 4, "binary": True, "dtype": np.float32},
        {"strip_accents": "ascii"},
        {"strip_accents": "unicode", "lowercase": False},
        {"preprocessor": str.upper},
        {"token_pattern": r"w(\d)"},
        {"token_pattern": "[a-z]{3,}"},
        {"token_pattern": r"[^1]+", "ngram_range": (1, 2)},
        {"tokenizer": lambda text: text.split(","), "ngram_range": (1, 2)},
        {"tokenizer": lambda text: ["a", "b", "a b"], "ngram_range": (1, 2)},
        {"analyzer": "char", "ngram_range": (1, 3)},
        {"analyzer": "char_wb", "ngram_range": (2, 4), "strip_accents": "unicode"},
        {"analyzer": str.split},
        {"vocabulary": ["w3", "absent", "the"]},
        {"vocabulary": {"w3 w1": 1, "the": 0}, "ngram_range": (1, 2)},
        {"vocabulary": {"w3", "the"}},
    ],
    ids=lambda options: "+".join(options),
)
def test_the_counts_are_scikit_learns(options):
    ours, theirs = du.CountVectorizer(**options), peer.CountVectorizer(**options)
    with settings.override(block_size=8000):
        assert_equal(ours.fit_transform(DOCUMENTS), theirs.fit_transform(DOCUMENTS))
    assert ours.vocabulary_ == theirs.vocabulary_
    new = ["", "unseen words", "The w3 w1 W1 café"]
    counts = ours.transform(new)
    assert_equal(counts, theirs.transform(new))
    assert_equal(clone(ours).fit(in_blocks(DOCUMENTS, 3)).transform(new), counts)
    assert ours.build_analyzer()(new[2]) == sorted(theirs.build_analyzer()(new[2]))
    words = [list(map(list, model.inverse_transform(counts))) for model in (ours, theirs)]
    assert words[0] == words[1]


def test_twenty_newsgroups_gives_scikit_learns_matrix(shared_data):
    path = shared_data / "text" / "20newsgroups.jsonl.gz"
    with gzip.open(path) as lines:
        posts = [json.loads(line)["text"] for line in lines]
    counts, theirs = (
        du.CountVectorizer().fit_transform(du.read(path, text=True)),
        peer.CountVectorizer(),
    )
    assert_equal(counts, theirs.fit_transform(posts))
    assert counts.feature_names == list(theirs.get_feature_names_out())


@pytest.mark.parametrize(
    "kind",
    [
        iter,
        np.array,
        pd.Series,
        lambda texts: [text.encode() for text in texts],
        lambda texts: [text or None for text in texts],
        lambda texts: pd.Series([text or None for text in texts]),
        lambda texts: pd.Series([text or None for text in texts], dtype="string"),
        lambda texts: dd.from_pandas(pd.Series([text or None for text in texts]), npartitions=4),
        lambda texts: in_blocks(texts, 400),
    ],
)
def test_every_kind_of_input_gives_the_same_counts(kind):
    expected = peer.CountVectorizer().fit_transform(DOCUMENTS)
    model = du.CountVectorizer()
    assert_equal(model.fit_transform(kind(DOCUMENTS)), expected)
    assert_equal(model.transform(kind(DOCUMENTS)), expected)
    assert model.n_rows_ == len(DOCUMENTS)


def test_a_users_analyzer_takes_documents_that_are_lists():
    counts = du.CountVectorizer(analyzer=iter).fit_transform([["b", "a", "b"], []])
    assert counts.toarray().tolist() == [[1, 2], [0, 0]]


def test_half_a_surrogate_pair_ends_a_word():
    assert du.CountVectorizer().fit(["cut\ud83dshort"]).words_.tolist() == ["cut", "short"]


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_fit_transform_reads_and_splits_each_block_once(where, on_cluster, tmp_path):
    with on_cluster() if where == "cluster" else listening():
        counts = du.CountVectorizer(min_df=2).fit_transform(in_blocks(DOCUMENTS, 5, tmp_path))
        du.TfidfTransformer().fit_transform(counts).compute()
        assert_equal(counts, peer.CountVectorizer(min_df=2).fit_transform(DOCUMENTS))
    assert reads(tmp_path) == list(range(5))


@pytest.mark.parametrize("options", [{"min_df": 2}, {"max_features": 700}])
def test_terms_beyond_memory_are_counted_exactly_anywhere(options, on_cluster):
    documents = [" ".join(f"t{i * j % 40_009}" for j in range(60)) for i in range(500)]
    documents += [" ".join(f"u{i}x{j}" for j in range(100)) for i in range(400)]
    theirs = peer.CountVectorizer(min_df=options.get("min_df", 1))
    expected, words = theirs.fit_transform(documents), theirs.get_feature_names_out()
    kept = np.sort(
        np.argsort(-expected.sum(axis=0).A1, kind="stable")[: options.get("max_features")]
    )
    events, blocks = [], in_blocks(documents, 9)
    for place in listening(events.append), on_cluster():
        with place, settings.override(memory_limit="2MB"):
            counts = du.CountVectorizer(**options).fit_transform(blocks)
            assert_equal(counts, expected[:, kept])
            assert counts.feature_names == list(words[kept])
    assert max(event.total for event in events if event.unit == "passes") > 10


def test_a_vocabulary_beyond_memory_is_refused():
    documents = in_blocks([f"w{i}" for i in range(30_000)], 9)
    with settings.override(memory_limit="3MB"), pytest.raises(MemoryError, match="max_features"):
        du.CountVectorizer().fit(documents)


def test_terms_with_one_hash_stay_apart(monkeypatch):
    def by_length(strings):
        hashes = np.array([len(word) for word in strings.to_pylist()], np.uint64)
        return np.sort(hashes), np.argsort(hashes)

    monkeypatch.setattr(analysis, "by_hash", by_length)
    monkeypatch.setattr(lexicon, "by_hash", by_length)
    counts = du.CountVectorizer(min_df=3).fit_transform(in_blocks(DOCUMENTS, 7))
    assert_equal(counts, peer.CountVectorizer(min_df=3).fit_transform(DOCUMENTS))


def test_a_document_of_a_million_tokens():
    counts = du.CountVectorizer().fit_transform(["to be or not to be " * 200_000, "be"])
    assert counts.toarray().tolist() == [[400_000, 200_000, 200_000, 400_000], [1, 0, 0, 0]]


def test_a_pipeline_on_a_list_knows_its_words():
    documents = ["cats purr", "cats purr and purr", "dogs bark", "dogs bark, bark"]
    steps = du.CountVectorizer(min_df=2), du.TfidfTransformer(), du.PLSA(2, random_state=0)
    model = make_pipeline(*steps).fit(documents)
    assert sorted(model[-1].top_words(2)) == [["bark", "dogs"], ["purr", "cats"]]
    assert model.transform(["purr", ""]).shape == (2, 2)
    with pytest.raises(ValueError, match=r'lacks 2 .* columns: "bark", "dogs"'):
        model[1].transform(du.CountVectorizer().fit_transform(["cats purr cows moo"]))


def test_a_large_vocabulary_goes_to_a_task_once_and_as_bytes():
    model = du.CountVectorizer(vocabulary=[f"{number:07}" for number in range(50_000)])
    weighted = du.TfidfTransformer(use_idf=False).fit_transform(model.transform(["0000007"]))
    assert weighted.feature_names[weighted.indices[0]] == "0000007"
    counts = model.transform(in_blocks(["0000007"], 1))
    rows = du.Normalizer().transform(counts)
    assert len(cloudpickle.dumps(rows.layout.parts[0])) < 16 * 50_000


@pytest.mark.parametrize(
    "options",
    [
        {"stop_words": frozenset({"the"}), "ngram_range": (1, 2), "dtype": np.int32},
        {"vocabulary": {"$5": 1, "the": 0}},
        {"stop_words": "common", "min_df": "auto"},
    ],
)
def test_a_stored_model_gives_the_same_counts(options, tmp_path):
    model = du.CountVectorizer(**options).fit(DOCUMENTS)
    du.save(model, tmp_path / "model.zarr")
    for loaded in du.load(tmp_path / "model.zarr"), pickle.loads(pickle.dumps(model)):
        assert_equal(loaded.transform(DOCUMENTS), model.transform(DOCUMENTS))
        assert loaded.vocabulary_ == model.vocabulary_


def test_jieba_is_saved_by_name_and_a_function_is_refused(tmp_path):
    pytest.importorskip("jieba")
    du.save(du.CountVectorizer(tokenizer="jieba").fit(["我们 喜欢大熊猫。"]), tmp_path / "a.zarr")
    model = du.load(tmp_path / "a.zarr")
    assert model.inverse_transform(model.transform(["大熊猫喜欢竹子"]))[0].tolist() == [
        "喜欢",
        "大熊猫",
    ]
    with pytest.raises(ValueError, match="tokenizer is a"):
        du.save(du.CountVectorizer(tokenizer=str.split).fit(["a"]), tmp_path / "b.zarr")


def test_the_common_stop_words_cover_three_languages():
    model = du.CountVectorizer(stop_words="common", more_stop_words=["ok2"], keep_numbers=False)
    terms = model.build_analyzer()(
        "I don't know the system's 2nd mp3 ok2 我们的经济, 和平, 東京です"
    )
    assert terms == ["mp3", "system", "和平", "東京", "经济"]


def test_automatic_limits_follow_the_size_and_never_leave_nothing():
    model = du.CountVectorizer(min_df="auto", max_df="auto")
    assert len(model.fit(["one two", "two"]).words_) == 2
    assert model.fit([f"all rare{i} half{i % 2}" for i in range(60)]).vocabulary_ == {
        "half0": 0,
        "half1": 1,
    }
    assert model.fit(["always here"] * 60).words_.tolist() == ["always", "here"]


@pytest.mark.parametrize(
    ("options", "documents", "message"),
    [
        ({"stop_words": "english"}, ["the", "", None], "empty: none of the 3 documents"),
        ({"min_df": 3}, ["aa", "aa bb"], "empty: no term is in at least 3 .* Lower min_df"),
        ({"vocabulary": []}, ["aa"], "vocabulary is empty"),
        ({"vocabulary": ["aa", "aa"]}, ["aa"], '"aa" twice'),
        ({"vocabulary": {"aa": 1}}, ["aa"], "count from 0"),
        ({}, [], "no rows"),
        ({}, "one text", "list or one column"),
        ({}, pd.DataFrame({"text": ["aa"]}), "list or one column"),
        ({}, ["aa", 7], "row 1: a document must be text"),
        ({"strip_accents": "ascii"}, ["aa", 7], "row 1: a document must be text"),
        ({}, [b"aa", b"\xff"], "row 1: the bytes are not utf-8"),
        ({"dtype": np.uint8}, ["", "aa " * 256], "row 1: a word occurs 256 times"),
        ({"ngram_range": (2, 1)}, ["aa"], "ngram_range must be"),
        ({"max_df": 1.5}, ["aa"], "max_df must be"),
        ({"stop_words": "french"}, ["aa"], "stop_words must be"),
        ({"token_pattern": "("}, ["aa"], "not a regular expression"),
        ({"analyzer": "char", "stop_words": "english"}, ["aa"], "stop_words has no effect"),
        ({"analyzer": lambda text: [1]}, ["aa"], "Tokens must be strings"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_model(options, documents, message):
    model = du.CountVectorizer().fit(["earlier"]).set_params(**options)
    with pytest.raises(ValueError, match=message):
        model.fit_transform(documents)
    assert not hasattr(model, "words_")


def test_text_and_numbers_are_not_mistaken_for_each_other():
    with pytest.raises(NotFittedError):
        du.CountVectorizer().transform(["aa"])
    with pytest.raises(ValueError, match="CountVectorizer first"):
        du.PCA().fit(in_blocks(DOCUMENTS, 2))
    with pytest.raises(ValueError, match="not text"):
        du.CountVectorizer().fit(du.make_blobs(10, 2)[0])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"norm": "l1", "smooth_idf": False},
        {"norm": None, "sublinear_tf": True},
        {"use_idf": False},
    ],
)
def test_tfidf_is_scikit_learns(options):
    counts = du.CountVectorizer().fit_transform(DOCUMENTS)
    rows = du.TfidfTransformer(**options).fit_transform(counts)
    assert isinstance(rows, scipy.sparse.csr_matrix)
    expected = peer.TfidfTransformer(**options).fit_transform(counts)
    np.testing.assert_allclose(rows.toarray(), expected.toarray())


def test_tfidf_stays_finite_for_stored_zeros_and_unseen_words():
    counts = scipy.sparse.csr_array(([2.0, 0.0], [0, 1], [0, 2]))
    model = du.TfidfTransformer(norm=None, smooth_idf=False, sublinear_tf=True).fit(counts)
    np.testing.assert_allclose(model.transform(counts).toarray(), [[1 + np.log(2), 0]])
    assert model.transform([[0, 1]]).tolist() == [[0, 1]]
    with pytest.raises(ValueError, match="row 0, column 1: the count -1 is negative"):
        model.transform([[0, -1]])
