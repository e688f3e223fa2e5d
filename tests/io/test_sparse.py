import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import zarr

import dunsup as du

COUNTS = np.random.default_rng(0).poisson(0.3, (500, 30))
COUNTS[[0, 7, 8, 498, 499]] = COUNTS[200:300] = COUNTS[:, -1] = 0
WORDS = [f"wörd{column}" for column in range(30)]

pytestmark = pytest.mark.usefixtures("small_blocks")


def saved(text, name):
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return name


def uci(separator=" ", end="\n", order=sorted):
    entries = order([(i + 1, j + 1, COUNTS[i, j]) for i, j in np.argwhere(COUNTS)])
    lines = [500, 30, len(entries), *(separator.join(map(str, entry)) for entry in entries)]
    return end.join(map(str, lines)) + end


def ldac():
    rows = ([f"{j}:{row[j]}" for j in np.flatnonzero(row)[::-1]] for row in COUNTS)
    return "".join(" ".join([str(len(row)), *row]) + "\n" for row in rows)


WRITERS = {
    "docword.a.txt": lambda path: saved(uci(), path),
    "docword.a.txt.gz": lambda path: saved(uci(" \t", " \r\n\r\n"), path),
    "shuffled.uci": lambda path: saved(uci(order=np.random.default_rng(0).permutation), path),
    "a.ldac": lambda path: saved(ldac(), path),
    "a.dat.gz": lambda path: saved(ldac().replace("\n", " \r\n") + "\n", path),
    "rows.mtx": lambda path: scipy.io.mmwrite(path, scipy.sparse.csr_array(COUNTS), "a\nb"),
    "columns.mtx": lambda path: scipy.io.mmwrite(path, scipy.sparse.csc_array(COUNTS * 1.0)),
    "words-by-documents.mtx": lambda path: scipy.io.mmwrite(path, scipy.sparse.csc_array(COUNTS.T)),
    "csr.npz": lambda path: scipy.sparse.save_npz(path, scipy.sparse.csr_matrix(COUNTS)),
    "csc.npz": lambda path: scipy.sparse.save_npz(path, scipy.sparse.csc_array(COUNTS), False),
    "coo.npz": lambda path: scipy.sparse.save_npz(path, scipy.sparse.coo_array(COUNTS)),
    "ours.npz": lambda path: du.write(scipy.sparse.csr_array(COUNTS), path),
    "ours.zarr": lambda path: du.write(scipy.sparse.csr_array(COUNTS), path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_counts_are_read_in_blocks_and_empty_documents_keep_their_rows(name, on_cluster):
    WRITERS[name](name)
    data = du.read(name, vocabulary=saved("\ufeff" + "\r\n".join(WORDS) + "\r\n\r\n", "words.gz"))
    assert data.feature_names == WORDS
    assert len(data.layout.parts) > 5
    np.testing.assert_array_equal(data.compute().toarray(), COUNTS)
    with on_cluster():
        np.testing.assert_array_equal(data.compute().toarray(), COUNTS)


def test_without_a_vocabulary_ldac_is_as_wide_as_its_words():
    data = du.read([saved(ldac(), "a.ldac"), saved("1 2:5\n", "b.ldac")])
    assert (data.feature_names, data.compute().shape) == (None, (501, 29))


@pytest.mark.filterwarnings("ignore:The vocabulary has one line more")
@pytest.mark.parametrize(
    ("name", "words", "shape", "n_tokens"),
    [
        ("text/docword.kos.txt.gz", "text/vocab.kos.txt", (3430, 6906), 467_714),
        ("text/ap.ldac.gz", "text/ap.vocab.txt", (2246, 10_473), 435_838),
    ],
)
def test_public_corpora_have_their_published_sizes(name, words, shape, n_tokens, shared_data):
    with du.engine.settings.override(block_size="1MB"):
        counts = du.read(shared_data / name, vocabulary=shared_data / words).compute()
    assert (counts.shape, counts.sum()) == (shape, n_tokens)


def test_totals_over_two_to_the_31_do_not_wrap():
    entry = f"1 1 {2**30}\n"
    assert du.read(saved("1\n1\n6\n" + entry * 6, "a.uci")).compute().sum() == 6 * 2**30
    assert du.read(saved("6" + f" 0:{2**30}" * 6, "a.ldac")).compute().sum() == 6 * 2**30


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("a.uci", "3 4 -1", "the count -1 is negative. Mend"),
        ("a.uci", "3 4 0.5", '"0.5" is not a whole number'),
        ("a.uci", "3 4", "an entry is 3 numbers, and the line has 2"),
        ("a.uci", "3 0 1", "there is no word 0. They count from 1"),
        ("a.uci.gz", "501 4 1", "there is no document 501"),
        ("a.ldac", "2 1:1 2:-3", "the count -3 is negative"),
        ("a.ldac", "2 1:1", "first number says that 2 entries"),
        ("a.ldac", "1 1 1", "first number says that 1 entries"),
        ("a.ldac.gz", "1 30:1", "there is no word 30. .*the vocabulary has 30"),
        ("a.ldac", "1 cat:1", '"cat" is not a whole number'),
    ],
)
def test_a_broken_line_is_named(name, line, message):
    lines = (uci() if "uci" in name else ldac()).splitlines()
    lines[398:400] = "", line
    with pytest.raises(ValueError, match=f"{name}, line 400: .*{message}"):
        du.read(saved("\n".join(lines), name), vocabulary=WORDS).compute()


def test_a_file_that_is_cut_short_or_damaged_is_refused():
    with pytest.raises(ValueError, match="its header says"):
        du.read(saved("\n".join(uci().splitlines()[:-1]), "a.uci")).compute()
    WRITERS["csr.npz"]("a.npz")
    np.savez("b.npz", **{**np.load("a.npz"), "shape": (500, 3)})
    Path("a.npz").write_bytes(Path("a.npz").read_bytes()[:-30])
    WRITERS["ours.zarr"]("a.zarr")
    shutil.copytree("a.zarr", "b.zarr")
    Path("a.zarr/data/c/0").unlink()
    zarr.open_array("b.zarr/indices")[5] = 30
    for name in "a.npz", "b.npz", "a.zarr", "b.zarr":
        with pytest.raises(ValueError, match=f"{name} is damaged"):
            du.read(name).compute()


def test_a_vocabulary_must_fit_but_for_a_stray_last_line():
    saved(uci(), "a.uci")
    for words in WORDS[1:], ["word", *WORDS], [*WORDS, "one", "two"]:
        with pytest.raises(ValueError, match="one line for each, and no header"):
            du.read("a.uci", vocabulary=words)
    with pytest.warns(UserWarning, match='the last, "stray", is not used'):
        assert du.read("a.uci", vocabulary=[*WORDS, "stray"]).feature_names == WORDS


def test_words_are_chosen_as_columns_are():
    data = du.read(saved(uci(), "a.uci"), vocabulary=WORDS, columns=WORDS[3::-1], exclude=WORDS[0])
    assert data.feature_names == WORDS[3:0:-1]
    np.testing.assert_array_equal(data.compute().toarray(), COUNTS[:, 3:0:-1])


@pytest.mark.parametrize("name", ["a.zarr", "a.npz"])
@pytest.mark.filterwarnings("ignore:.*holds the values alone")
def test_sparse_results_stay_sparse_with_their_words(name, ids_of):
    pd.DataFrame({"id": range(900), "text": [f"w{i % 5} all" for i in range(900)]}).to_parquet(
        "a.pq"
    )
    counts = du.CountVectorizer().fit_transform(du.read("a.pq", text=True))
    du.write(counts, name)
    read = du.read(name)
    assert read.feature_names == counts.feature_names
    assert (read.compute() != counts.compute()).nnz == 0
    if name == "a.zarr":
        assert ids_of(read) == {"id": list(range(900))}
    else:
        assert (scipy.sparse.load_npz(name) != counts.compute()).nnz == 0


def test_wide_sparse_rows_are_not_made_dense():
    with pytest.raises(ValueError, match=r"20,000 dense columns\. Write a \.zarr"):
        du.write(scipy.sparse.eye_array(20_000), "a.parquet")
    with (
        du.engine.settings.override(memory_limit="1MB"),
        pytest.raises(MemoryError, match=r"\.npz"),
    ):
        du.write(scipy.sparse.eye_array(5000), "a.csv")


def test_files_are_matched_by_word_in_any_order_and_type():
    for name, columns, dtype in ("a", [0, 1, 2], int), ("b", [2, 0, 1], "f4"), ("c", [2, 1], int):
        names = np.frombuffer(json.dumps([WORDS[j] for j in columns]).encode(), np.uint8)
        scipy.sparse.save_npz(name, scipy.sparse.csr_array(COUNTS[:, columns].astype(dtype)))
        np.savez(name, **dict(np.load(f"{name}.npz")), feature_names=names)
    data = du.read(["a.npz", "b.npz"])
    assert data.feature_names == WORDS[:3]
    np.testing.assert_array_equal(data.compute().toarray(), np.tile(COUNTS[:, :3], (2, 1)))
    with pytest.raises(ValueError, match=r'c\.npz has no column "wörd0".*--exclude'):
        du.read("*.npz")
    rows = du.read("*.npz", exclude="wörd0").compute()
    np.testing.assert_array_equal(rows.toarray(), np.tile(COUNTS[:, 1:3], (3, 1)))


def test_columns_that_share_a_name_are_not_matched_across_orders():
    for name, words in ("a", ["x", "x-1", "y"]), ("b", ["y", "x", "x-1"]):
        names = np.frombuffer(json.dumps(words).encode(), np.uint8)
        scipy.sparse.save_npz(name, scipy.sparse.csr_array(COUNTS[:, :3]))
        np.savez(name, **dict(np.load(f"{name}.npz")), feature_names=names)
    with pytest.raises(
        ValueError, match=r"b\.npz has its columns in another order.*--exclude x,x-1"
    ):
        du.read("*.npz")
    assert du.read("*.npz", exclude=["x", "x-1"]).feature_names == ["y"]
