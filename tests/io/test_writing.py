import datetime
from decimal import Decimal
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import zarr
from hypothesis import given
from hypothesis import strategies as st

import dunsup as du
from dunsup.engine import Block, Dataset, Schema, settings
from dunsup.io.csv.cells import escaped, unescaped
from dunsup.numerics.arrays import dense

TARGETS = ["a.zarr", "a.npy", "a.parquet", "a.parquet/", "a.csv", "a.csv.gz"]
VALUES = np.random.default_rng(0).normal(size=(1003, 3))
FRAME = pd.DataFrame({"n": [f"u{i}" for i in range(1003)], "k": range(1003), "x": VALUES[:, 0]})


def stored(target):
    """What another library reads."""
    if "zarr" in target:
        return zarr.open_array(target)[:]
    if "npy" in target:
        return np.load(target)
    return stored_table(target).to_numpy()


def stored_table(target):
    if "parquet" in target:
        return pd.read_parquet(target)
    return pyarrow.csv.read_csv(target).to_pandas()


def in_blocks(values, lengths, *, counted, loads=None):
    def load(start, stop):
        if loads is not None:
            loads.append(start)
        return Block(values[start:stop])

    ends = np.cumsum(lengths)
    loaders = [
        lambda stop=stop, n=n: load(stop - n, stop) for stop, n in zip(ends, lengths, strict=True)
    ]
    return Dataset.from_loaders(
        loaders,
        Schema.of(values.shape, values.dtype),
        lengths=lengths if counted else None,
        block_rows=3,
        block_bytes=72,
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("counted", [True, False])
def test_uneven_blocks_are_read_once_and_written_in_order(target, counted, small_blocks):
    loads, lengths = [], [400, 0, 1, 1, 7, 500, 0, 94, 0]
    du.write(in_blocks(VALUES, lengths, counted=counted, loads=loads), target)
    assert len(loads) == len(lengths)
    np.testing.assert_array_equal(stored(target), VALUES)
    np.testing.assert_array_equal(du.read(target), VALUES)


@pytest.mark.parametrize("target", TARGETS)
def test_workers_write_the_same(target, on_cluster, small_blocks):
    np.savetxt("in.csv.gz", VALUES, delimiter=",")
    for rows in (du.read("in.csv.gz"), da.from_array(VALUES, (101, 2))):
        with on_cluster():
            du.write(rows, target, overwrite=True)
        np.testing.assert_array_equal(stored(target), VALUES)


def test_blocks_of_seven_on_four_threads_read_back_exactly_every_time():
    values = np.arange(1000)
    with dask.config.set(num_workers=4), settings.override(block_size=800):
        for _ in range(20):
            rows = in_blocks(values, [7] * 142 + [6], counted=True)
            du.write(rows, "a.zarr", overwrite=True)
            assert zarr.open_array("a.zarr").chunks == (100,)
            np.testing.assert_array_equal(stored("a.zarr"), values)


def test_a_dask_array_of_unknown_length_gets_sound_chunks():
    rows = da.from_array(VALUES, (100, 3))
    du.write(rows[rows[:, 0] > 0], "a.zarr")
    np.testing.assert_array_equal(stored("a.zarr"), VALUES[VALUES[:, 0] > 0])
    assert zarr.open_array("a.zarr").nchunks == 1


def test_each_chunk_has_one_writer(monkeypatch, small_blocks):
    keys, put = [], zarr.storage.LocalStore.set
    monkeypatch.setattr(
        zarr.storage.LocalStore, "set", lambda s, k, v: keys.append(k) or put(s, k, v)
    )
    du.write(in_blocks(VALUES, [7] * 100 + [303], counted=True), "a.zarr")
    chunks = [key for key in keys if key.startswith("c/")]
    assert len(chunks) == len(set(chunks)) == zarr.open_array("a.zarr").nchunks


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "rows",
    [VALUES[:0], VALUES.astype("f2"), VALUES > 0, scipy.sparse.csr_array(VALUES)],
    ids=["no rows", "float16", "bool", "sparse"],
)
def test_other_arrays(rows, target):
    du.write(rows, target)
    np.testing.assert_array_equal(dense(du.read(target).compute()).astype(rows.dtype), dense(rows))


@pytest.mark.parametrize("target", ["a.parquet", "a.parquet/", "a.csv"])
@pytest.mark.parametrize("lazy", [False, True])
def test_a_frame_keeps_its_text_and_its_integers(target, lazy, small_blocks):
    du.write(dd.from_pandas(FRAME, 4) if lazy else FRAME, target)
    pd.testing.assert_frame_equal(stored_table(target), FRAME)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_series_keeps_a_named_index(lazy):
    series = FRAME.set_index("k")["x"]
    du.write(dd.from_pandas(series, 4) if lazy else series, "a.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("a.parquet"), FRAME[["k", "x"]])
    assert du.read("a.parquet").feature_names == ["x"]


@pytest.mark.parametrize("target", ["b.zarr", "b.parquet"])
def test_ids_of_every_type_come_back_exactly(target, ids_of):
    ids = {
        "text/odd": ['=é\n"', "", None],
        "key": [2**63 - 1, None, -1],
        "at": pa.array([1, None, 3], pa.timestamp("ms", "UTC")),
        "day": [datetime.date(2020, 2, 29), None, datetime.date(1900, 1, 1)],
        "raw": [b"\xff\0", b"", None],
        "sum": [Decimal("1.10"), None, Decimal("-2.25")],
        "flag": [True, None, False],
    }
    pq.write_table(pa.table({**ids, "n": [1, 2, 3], "x": [0.5, 1, 2]}), "a.parquet")
    du.write(du.read("a.parquet", ids=list(ids)), target)
    back = du.read(target)
    assert ids_of(back) == pa.table(ids).to_pydict()
    assert (back.feature_names, back.schema.column_dtypes) == (["n", "x"], ("int64", "float64"))


def test_formulas_in_a_csv_stay_text(ids_of):
    notes = ["=1+1", "@a", "-17", "+x", "-1e3", "'=a", "'plain", "\ta", "a,b"]
    du.write(pd.DataFrame({"=note": notes, "-x": -1.5}), "a.csv")
    table = pd.read_csv("a.csv")
    assert list(table.columns) == ["'=note", "'-x"]
    assert list(table["'=note"]) == [
        "'=1+1",
        "'@a",
        "-17",
        "'+x",
        "-1e3",
        "''=a",
        "'plain",
        "'\ta",
        "a,b",
    ]
    back = du.read("a.csv", ids="=note")
    assert (back.feature_names, ids_of(back)) == (["-x"], {"=note": notes})


@given(st.lists(st.text("'=-1a", max_size=4)))
def test_escaping_is_undone_exactly(texts):
    assert unescaped(escaped(pa.chunked_array([texts], pa.string()))).to_pylist() == texts


def test_an_id_gives_way_to_a_result_of_its_name():
    Path("a.csv").write_text("label,x\na,1\nb,9\n")
    data = du.read("a.csv")
    du.write(du.KMeans(2, init=[[0], [10]]).fit(data).predict(data), "b.csv")
    assert Path("b.csv").read_text() == "input_label,label\na,0\nb,1\n"


def test_npy_says_that_it_drops_the_ids():
    with pytest.warns(UserWarning, match=r"no place for the ids \(n\)"):
        du.write(FRAME, "a.npy")
    np.testing.assert_array_equal(np.load("a.npy"), FRAME[["k", "x"]])


@pytest.mark.parametrize("target", TARGETS)
def test_an_output_is_whole_or_absent_and_replaces_nothing(target, small_blocks):
    Path("in.csv").write_text("x\n" + "1\n" * 5000 + "tbd\n")
    with pytest.raises(ValueError, match="tbd"):
        du.write(du.read("in.csv"), target)
    assert [path.name for path in Path().iterdir()] == ["in.csv"]
    du.write(VALUES, target)
    with pytest.raises(FileExistsError):
        du.write(2 * VALUES, target)
    with pytest.raises(ValueError, match="tbd"):
        du.write(du.read("in.csv"), target, overwrite=True)
    np.testing.assert_array_equal(stored(target), VALUES)


def test_an_unknown_suffix_is_refused():
    with pytest.raises(ValueError, match=r"Cannot tell the format of a\.xlsx"):
        du.write(VALUES, "a.xlsx")
