import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dunsup as du
from dunsup.io.parquet import decoding

VECTORS = np.random.default_rng(0).normal(size=(500, 6))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("form", ["list", "large", "fixed", "tensor"])
@pytest.mark.parametrize("group_rows", [30, 500])
def test_embeddings_are_the_features(dtype, form, group_rows, small_blocks, ids_of):
    values, kind = VECTORS.astype(dtype), pa.from_numpy_dtype(dtype)
    lists = pa.FixedShapeTensorArray.from_numpy_ndarray(values)
    kinds = {"list": pa.list_(kind), "large": pa.large_list(kind), "fixed": pa.list_(kind, 6)}
    lists = lists.storage.cast(kinds[form]) if form in kinds else lists
    table = pa.table(
        {"year": range(500), "v": lists, "tokens": [[1] * (i % 3) for i in range(500)]}
    )
    pq.write_table(table, "a.parquet", row_group_size=group_rows)
    data = du.read("a.parquet")
    assert (data.feature_names, data.dtype) == ([f"v_{i}" for i in range(6)], dtype)
    np.testing.assert_array_equal(data, values)
    assert ids_of(data) == {"year": list(range(500))}


def test_lists_and_their_entries_are_chosen_like_other_columns():
    pd.DataFrame({"x": [1.0, 2.0], "v": [[3.0, 4.0], [5.0, 6.0]], "q": [[7], [8]]}).to_parquet(
        "a.pq"
    )
    assert du.read("a.pq", columns=["x", "v"]).compute().tolist() == [[1, 3, 4], [2, 5, 6]]
    assert du.read("a.pq", columns=["v_1", "q"]).compute().tolist() == [[4, 7], [6, 8]]
    assert du.read("a.pq", exclude="v").feature_names == ["x", "q_0"]


def test_a_null_list_is_a_gap_and_a_short_one_an_error():
    pq.write_table(pa.table({"v": [None, [1.0, None], [3.0, 4.0]]}), "a.parquet")
    np.testing.assert_array_equal(du.read("a.parquet"), [[np.nan] * 2, [1, np.nan], [3, 4]])
    pq.write_table(pa.table({"v": [[1.0, 2.0]] * 99 + [[1.0], [1.0, 2.0, 3.0]]}), "a.parquet")
    with pytest.raises(ValueError, match=r'a.parquet, row 99, column "v": the list has 1 numbers'):
        du.read("a.parquet").compute()


@pytest.fixture
def events():
    """A folder that is partitioned by year and land, and its rows in the order of its files."""
    table = pd.DataFrame(
        {
            "x": np.arange(120.0),
            "n": np.where(np.arange(120) % 7, np.arange(120) % 5, np.nan),
            "day": pd.date_range("2024-01-01", periods=120, tz="Europe/Oslo"),
            "date": [datetime.date(2024, 1, 1 + i // 4) for i in range(120)],
            "year": np.repeat([2022, 2023, 2024], 40),
            "land": np.tile(np.repeat(["007", "N/A", "NA", "O'N"], 10), 3),
        }
    )
    table.to_parquet("events", partition_cols=["year", "land"], row_group_size=5)
    return table


def test_partition_keys_are_ids(events, ids_of):
    data = du.read("events")
    assert data.feature_names == ["x", "n"]
    assert {k: ids_of(data)[k] for k in ("year", "land")} == events[["year", "land"]].to_dict(
        "list"
    )
    chosen = du.read("events/*/*/*.parquet", columns=["year", "x"])
    np.testing.assert_array_equal(chosen, events[["year", "x"]])


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("year=2023", "year == 2023"),
        ("YEAR >= 2022.5 AND land = NA", "year > 2022 and land == 'NA'"),
        ("land in ('007', 'O''N') or x < 12", "land in ('007', \"O'N\") or x < 12"),
        (
            "not (year == 2022 | x > 100) & land not in ['N/A']",
            "year > 2022 and x <= 100 and land != 'N/A'",
        ),
        ("n != 1", "n != 1 and n == n"),
        ("not n < 2", "n >= 2"),
        ("n is null", "n != n"),
        ("`day` >= '2024-02-01' and date < 2024-01-20", "x >= 31 and x < 76"),
    ],
)
def test_where_gives_the_rows_that_pandas_finds(events, where, query):
    data = du.read("events", where=where, columns="x")
    assert data.compute().ravel().tolist() == events.query(query)["x"].tolist()


def test_where_opens_no_other_partition_and_decodes_no_other_group(events, tmp_path, monkeypatch):
    for path in (tmp_path / "events" / "year=2024").rglob("*.parquet"):
        path.write_bytes(b"broken")
    decoded, table = [], decoding.Groups.table
    monkeypatch.setattr(
        decoding.Groups, "table", lambda *a: decoded.append(a[0].n_rows) or table(*a)
    )
    assert du.read("events", where="year < 2024 and x > 76").n_rows == 3
    assert decoded == [5]


def test_filtered_rows_keep_their_places(small_blocks, ids_of):
    x = np.arange(3000.0)
    pq.write_table(
        pa.table({"x": x, "y": np.where(x == 2500, np.nan, x)}), "a.pq", row_group_size=100
    )
    data = du.read("a.pq", where="x in (5, 1200, 2500)")
    du.write(data, "out.csv")
    assert pd.read_csv("out.csv")["row"].tolist() == [5, 1200, 2500]
    with pytest.raises(ValueError, match=r'a.pq, row 2,500, column "y"'):
        du.StandardScaler().fit(data)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("yeer > 3", 'The nearest name is "year"'),
        ("year > soon", 'compares "year", which holds int64, with soon'),
        ("land < 10", "holds text, with the number 10"),
        ("year >", "needs a value at its end"),
        ("year 3", "in the place of 3"),
        ("1 < x < 3", "in the place of <"),
        ("land = 'NA", "stray '"),
        ("n == null", "n is null"),
        ("year = 1999", "no rows where"),
        ("(" * 500, "nested too deeply"),
    ],
)
def test_a_bad_condition_is_named(events, where, message):
    with pytest.raises(ValueError, match=message):
        du.read("events", where=where)


def test_a_column_of_nulls_is_left_out():
    pd.DataFrame({"x": [1.0, np.nan], "y": np.nan}).to_parquet("a.parquet")
    assert du.read("a.parquet").feature_names == ["x"]


def test_a_named_index_that_pandas_stores_as_a_range_is_an_id(small_blocks, ids_of):
    index = pd.RangeIndex(100, 6100, 2, name="customer")
    pd.DataFrame({"x": np.arange(3000.0)}, index).to_parquet("a.parquet", row_group_size=700)
    data = du.read("a.parquet")
    assert (data.feature_names, ids_of(data)) == (["x"], {"customer": list(index)})
    chosen = du.read("a.parquet", where="customer > 6094 or x = 1")
    assert ids_of(chosen) == {"customer": [102, 6096, 6098]}
