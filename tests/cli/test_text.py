import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dunsup as du
from dunsup.io import jsonl

THEMES = {
    "english": ("the|and|I don't|1993|of", " ", "rocket orbit moon", "goal team coach"),
    "chinese": ("的|了|我们|，|这个", "的", "火箭 轨道 月球", "进球 球队 教练"),  # noqa: RUF001
}


def write_posts(language="english", n_posts=120):
    fillers, glue, *themes = THEMES[language]
    random = np.random.default_rng(0)
    texts = [
        glue.join(random.choice(themes[i % 2].split() + fillers.split("|"), 40))
        for i in range(n_posts)
    ]
    texts[:2] = None, fillers
    posts = pd.DataFrame({"id": [f"p{i}" for i in range(n_posts)], "year": 1993, "body": texts})
    posts.to_json("posts.jsonl.gz", orient="records", lines=True)
    return posts, sorted(sorted(theme.split()) for theme in themes)


def shown_words(out):
    return sorted(
        sorted(line.split("%")[1].strip().split(", ")) for line in out.splitlines() if "%" in line
    )


@pytest.mark.parametrize("language", THEMES)
def test_one_command_takes_documents_to_topics_and_mixes(dunsup, language, monkeypatch):
    posts, themes = write_posts(language)
    loads, load = [], jsonl._load
    monkeypatch.setattr(jsonl, "_load", lambda *args: loads.append(args[-1]) or load(*args))
    outputs = "-o topics.zarr --write mixes.parquet"
    fit = dunsup(f"fit lda posts.jsonl.gz --text body --ids id --n-components 2 {outputs}")
    assert loads == [0]
    assert "6 words. 2 of 120 documents were left empty" in fit.err
    assert shown_words(dunsup("show topics.zarr --words 3").out) == themes
    mixes = pd.read_parquet("mixes.parquet")
    assert list(mixes) == ["id", "topic_0", "topic_1"]
    assert mixes["id"].tolist() == posts["id"].tolist()
    np.testing.assert_allclose(mixes.iloc[:2, 1:], 0.5)

    posts.to_csv("new.csv", index=False)
    dunsup("apply topics.zarr new.csv -o again.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("again.parquet"), mixes)
    np.testing.assert_array_equal(
        du.load("topics.zarr").transform(posts["body"]), mixes.iloc[:, 1:]
    )

    dunsup("show topics.zarr --export topics --words 3 -o topics.csv")
    table = pd.read_csv("topics.csv").groupby("topic")
    assert sorted(table["word"].apply(sorted)) == themes
    np.testing.assert_allclose([*table["weight"].sum(), table["share"].first().sum()], 1, atol=0.01)
    described = json.loads(dunsup("show topics.zarr --json --words 3").out)
    assert sorted(map(sorted, described["steps"][-1]["top_words"])) == themes


def test_other_methods_get_tfidf_and_name_their_words(dunsup):
    _, themes = write_posts()
    dunsup(
        "fit kmeans posts.jsonl.gz --text body --metric cosine --n-clusters 2 "
        "-o k.zarr --write k.csv"
    )
    assert list(pd.read_csv("k.csv")) == ["id", "year", "label"]
    assert shown_words(dunsup("show k.zarr --words 3").out) == themes
    dunsup("show k.zarr --export centres -o centres.csv")
    assert set(pd.read_csv("centres.csv")) == {"label", "size", *themes[0], *themes[1]}
    pca = "fit pca posts.jsonl.gz --text body --n-components 2"
    assert "count, then tfidf, then pca" in dunsup(pca).out
    assert "count, then pca" in dunsup(f"{pca} --no-tfidf").out


def test_the_vectorizers_options_are_options(dunsup):
    Path("a.txt").write_text("The 3 cats\n\nthe dogs 42\n")
    Path("stop.txt").write_text("cats\n")

    def words(options):
        dunsup(f"fit count a.txt --text {options} --write a.csv --overwrite")
        return list(pd.read_csv("a.csv"))

    assert words("") == ["cats", "dogs"]
    assert words("--stop-words none --keep-numbers --max-df 1") == ["42", "cats", "dogs"]
    assert words("--stop-words @stop.txt --ngram-range 2,2") == ["the dogs"]
    assert words("--more-stop-words cats") == ["dogs"]
    assert words("--vocabulary stop.txt") == ["cats"]
    assert words("--analyzer char --ngram-range 3,3 --min-df 2") == ["he ", "the"]
    assert dunsup("fit count --help").out.count("--min-df") == 1


def test_a_model_of_a_folder_applies_to_a_table(dunsup):
    posts, _ = write_posts(n_posts=6)
    Path("docs").mkdir()
    for name, text in zip(posts["id"], posts["body"].fillna(""), strict=True):
        Path("docs", name).write_text(text, "latin-1")
    dunsup("fit plsa docs --text --encoding latin-1 --n-components 2 -o m.zarr --write a.csv")
    dunsup("apply m.zarr posts.jsonl.gz --text body --ids id -o b.csv")
    assert Path("a.csv").read_text() == Path("b.csv").read_text().replace("id", "file", 1)


def test_a_generated_corpus_is_read_back_with_its_words(dunsup):
    dunsup("generate corpus --rows 200 --columns 50 --n-topics 3 -o corpus.zarr")
    expected = du.make_corpus(200, 50, n_topics=3, random_state=0)[0]
    assert (du.read("corpus.zarr").compute() != expected.compute()).nnz == 0
    assert "word" in dunsup("fit plsa corpus.zarr --n-components 3").out.splitlines()[-2]


def test_counts_are_matched_by_word_or_else_by_position(dunsup):
    Path("a.ldac").write_text("2 0:5 1:4\n2 2:5 3:4\n1 0:3\n")
    Path("a.words").write_text("cat\npurr\ndog\nbark\n")
    fit = dunsup("fit plsa a.ldac --vocabulary a.words --n-components 2 -o m.zarr --write a.npy")
    assert "cat, purr" in fit.out
    Path("a.words").unlink()
    Path("b.ldac").write_text("1 0:3\n")
    dunsup("apply m.zarr b.ldac -o b.npy")
    Path("c.ldac").write_text("2 0:9 1:3\n")
    Path("c.words").write_text("unseen\ncat\n")
    assert "lacks 3 of the 4" in dunsup("apply m.zarr c.ldac --vocabulary c.words -o c.npy").err
    for name in "b.npy", "c.npy":
        np.testing.assert_array_equal(np.load(name), np.load("a.npy")[2:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--text", 'no column "text". Its columns are id, year, body. Name the column'),
        ("--text body --min-df 100", "vocabulary is empty"),
        ("--text body --stop-words french", "--stop-words must be 'english' or 'common' or a list"),
        ("--text body --ngram-range 2", "--ngram-range must be"),
        ("--min-df 2", "--min-df is for documents, so it needs --text"),
        ("--text body --vocabulary w.txt --min-df 2", "fixes the words"),
        ("--text body --vocabulary w.txt --write w.txt --overwrite", "would change the input"),
    ],
)
def test_a_mistake_gets_its_cure_and_writes_nothing(dunsup, contents, options, message):
    write_posts()
    Path("w.txt").write_text("moon\n")
    before = contents()
    assert message in dunsup(f"fit lda posts.jsonl.gz -o m.zarr {options}", status=1).err
    assert contents() == before
