import csv
import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dunsup as du
from dunsup.engine import settings

TEXTS = [f'post {i}, "quoted"; a\tb|c é中\u2028\nnext line ' * (i % 7) for i in range(400)]
FRAME = pd.DataFrame({"id": [f"{i:03}" for i in range(400)], "body": [t or None for t in TEXTS]})

pytestmark = pytest.mark.usefixtures("small_blocks")


def saved(content, name):
    content = content.encode() if isinstance(content, str) else content
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return name


def texts(*paths, text=True, **options):
    return du.read(paths, text=text, **options).compute().tolist()


WRITERS = {
    "a.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True, force_ascii=False),
    "a.jsonl.gz": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "a.csv": lambda path: FRAME.to_csv(path, index=False),
    "a.csv.gz": lambda path: FRAME.to_csv(path, index=False, sep=";", quoting=csv.QUOTE_ALL),
    "a.txt": lambda path: FRAME.to_csv(path, index=False, sep="\t"),
    "a.parquet": lambda path: FRAME.to_parquet(path),
    "b.parquet": lambda path: FRAME.astype({"body": "category"}).to_parquet(path, row_group_size=9),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_column_of_text_is_read_in_blocks_with_its_ids(name, ids_of):
    WRITERS[name](name)
    data = du.read(name, text="body")
    assert len(data.layout.parts) > 3
    assert data.compute().tolist() == TEXTS
    assert ids_of(data) == {"id": FRAME["id"].tolist()}
    with pytest.raises(ValueError, match=r"no column \"bodi\".*body.*--text"):
        du.read(name.replace("a.txt", WRITERS["a.csv"]("a.csv") or "a.csv"), text="bodi")


def test_text_caches_spills_and_goes_to_a_cluster(on_cluster):
    WRITERS["a.jsonl.gz"]("a.jsonl.gz")
    with settings.override(memory_limit="30kB"):
        data = du.read("a.jsonl.gz", text="body").cache()
        assert data.compute().tolist() == TEXTS
    with on_cluster():
        assert data.compute().tolist() == TEXTS
    Path("a.jsonl.gz").unlink()
    with pytest.raises(ValueError, match="CountVectorizer"):
        du.write(data, "b.csv")


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "corpus"])
@pytest.mark.parametrize(
    ("mark", "end", "last"), [("", "\n", 1), ("\ufeff", "\r\n", 0), ("", "\r", 1)]
)
def test_each_line_is_a_document_also_an_empty_one(name, mark, end, last):
    lines = [text.replace("\n", "") for text in TEXTS] + ['"']
    assert texts(saved(mark + end.join(lines) + end * last, name)) == lines


def test_each_file_of_a_folder_is_a_document(ids_of):
    for name, content in {
        "2.txt": "two\nlines",
        "10.md.gz": "ten",
        "a/1": "",
        ".hidden": "x",
    }.items():
        saved(content, f"docs/{name}")
    saved("file,author\n", "docs/authors.csv")
    with pytest.warns(UserWarning, match="Skipped 1 .*authors.csv"):
        data = du.read("docs", text=True)
    assert data.compute().tolist() == ["two\nlines", "ten", ""]
    assert ids_of(data) == {"file": ["2.txt", "10.md.gz", "a/1"]}


def test_several_named_files_need_to_be_told_what_a_document_is(ids_of):
    paths = saved("a\nb\n", "1.txt"), saved("c\n", "2.txt"), saved("", "3.txt")
    with pytest.raises(ValueError, match="--document file or --document line"):
        texts(*paths)
    assert texts(*paths, document="file") == ["a\nb\n", "c\n", ""]
    lines = du.read(paths, text=True, document="line")
    assert ids_of(lines) == {"file": ["1.txt", "1.txt", "2.txt"], "row": [0, 1, 0]}


@pytest.mark.parametrize("document", ["line", "file"])
def test_another_encoding_is_named_with_its_place_and_can_be_given(document):
    saved(b"plain\n" * 900 + b"caf\xe9", "a.txt")
    with pytest.raises(ValueError, match=r"a\.txt, line 901: .*--encoding latin-1"):
        texts("a.txt", document=document)
    assert texts("a.txt", document=document, encoding="latin-1")[-1].endswith("café")


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"text": "cut', " is broken JSON: unterminated string .* Mend or remove"),
        (b'{"text": "a"}{"text": "b"}', " is broken JSON: extra data"),
        (b"null", " is broken JSON: it is no object"),
        (b'{"id": 1}', ' has no field "text". Give it one'),
        (b'{"text": 7}', ', field "text": 7 is not text'),
        (b'{"text": "a", "id": "x"}', ', field "id": "x" is not a whole number.*--ids'),
        (b'{"text": "caf\xe9"}', " is not UTF-8"),
    ],
)
def test_a_broken_line_is_named(name, line, message):
    good = b'{"id": 1, "text": "fine"}\n\n'
    with pytest.raises(ValueError, match=f"{name}, line 2,401{message}"):
        texts(saved(good * 1200 + line + b"\n" + good, name))


def test_json_as_programs_write_it(ids_of):
    lines = [
        '\ufeff{"text": "cut \\ud83d", "id": 1, "tags": [1], "score": NaN}',
        '{"id": "b", "text": null, "score": 2}\r',
        " ",
        '{"text": "raw\ttab", "id": 12345678901234567890123}',
    ]
    data = du.read(saved("\n".join(lines), "a.jsonl"), text=True, ids="id")
    assert data.compute().tolist() == ["cut ?", "", "raw\ttab"]
    assert ids_of(data) == {"id": ["1", "b", "12345678901234567890123"]}
    with pytest.raises(ValueError, match="line 1 starts a JSON array"):
        texts(saved(json.dumps([{"text": "a"}]), "a.json"))


def test_json_lines_of_numbers(ids_of):
    lines = '{"name": "a", "x": 1, "y": true}\n' * 1500 + '{"y": false, "x": 2.5, "name": "b"}\n'
    data = du.read(saved(lines, "a.jsonl"))
    assert (data.feature_names, data.compute()[-2:].tolist()) == (["x", "y"], [[1, 1], [2.5, 0]])
    assert ids_of(data)["name"][-1] == "b"
    with pytest.raises(ValueError, match='line 3, field "x": "tbd" is not a number'):
        du.read(saved('{"x": 1}\n{"x": 2}\n{"x": "tbd"}', "b.jsonl")).compute()


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.csv.gz", "a.txt"])
def test_a_document_of_a_million_tokens(name):
    documents = ["short", "many more words here" + (" " if name == "a.txt" else "\n"), "last"]
    documents[1] *= 250_000
    frame = pd.DataFrame({"text": documents})
    if name == "a.jsonl":
        frame.to_json(name, orient="records", lines=True)
    else:
        frame.to_csv(name, index=False, header=name != "a.txt")
    with settings.override(block_size="8MB"):
        assert texts(name) == documents


def test_options_that_do_not_suit_the_input_are_refused():
    FRAME.assign(n=1).to_parquet("a.parquet")
    for options, message in [
        ({"text": "n"}, "holds numbers, not text"),
        ({"text": "body", "columns": "n"}, "do not apply"),
        ({"text": "body", "encoding": "latin-1"}, "for CSV and plain text"),
        ({"vocabulary": ["a"]}, "sparse matrix"),
    ]:
        with pytest.raises(ValueError, match=message):
            du.read("a.parquet", **options)


@pytest.mark.parametrize(
    ("start", "cure"),
    [(', "y": "tbd"', "--na-values tbd"), (', "y": null', "--col"), ("", "--col")],
)
def test_a_field_whose_numbers_come_late_is_not_dropped(start, cure):
    saved(f'{{"x": 1{start}}}\n' * 1200 + '{"x": 2, "y": 0.5}\n', "a.jsonl")
    with pytest.raises(ValueError, match=f'line 1,201, field "y": .*{cure}.*--exclude y'):
        du.read("a.jsonl", ids=()).compute()
    assert du.read("a.jsonl", exclude="y").compute().shape == (1201, 1)
    rows = du.read("a.jsonl", columns=["x", "y"], na_values="tbd").compute()
    np.testing.assert_array_equal(rows[-2:], [[1, np.nan], [2, 0.5]])


def test_numbers_in_quotes_are_numbers_unless_they_are_codes():
    data = du.read(saved('{"zip": "007", "x": "1.5", "n": "12"}\n{"x": "NA", "n": "3"}', "a.jsonl"))
    np.testing.assert_array_equal(data, [[1.5, 12], [np.nan, 3]])
    assert du.read(saved('{"key": "12", "x": "1.5", "n": 3}', "a.jsonl")).feature_names == [
        "x",
        "n",
    ]
