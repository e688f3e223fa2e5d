import random
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dunsup as du
from dunsup.engine import settings
from dunsup.io import parquet


def table_of(values):
    return pa.table({f"c{i}": column for i, column in enumerate(values.T)})


@pytest.mark.parametrize("group_rows", [7, 300, 5000])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint8", "int64", "bool"])
def test_values_keep_their_type_in_any_row_groups(dtype, group_rows, small_blocks):
    values = np.random.default_rng(0).integers(0, 3, (5000, 3)).astype(dtype)
    pq.write_table(table_of(values), "a.parquet", row_group_size=group_rows)
    data = du.read("a.parquet")
    assert 3 < len(data.layout.parts) < 60
    np.testing.assert_array_equal(data.compute(), values, strict=True)


def test_each_kind_of_column_gets_its_part(ids_of):
    columns = {
        "gappy": pa.array([1, None], pa.int16()),
        "price": [Decimal("0.10"), Decimal("19.99")],
        "flag": [True, False],
        "day": pd.to_datetime(["2020-01-01", "2020-01-02"]),
        "kind": pa.array(["a", "b"]).dictionary_encode(),
        "tags": [[1], [2, 3]],
    }
    pq.write_table(pa.table(columns), "a.parquet")
    data = du.read("a.parquet")
    np.testing.assert_array_equal(data, [[1, 0.1, 1], [np.nan, 19.99, 0]])
    assert ids_of(data) == {"day": list(columns["day"]), "kind": ["a", "b"]}


@pytest.mark.parametrize("index", [pd.Index([5, 3, 9]), pd.Index([5, 3, 9], name="user")])
def test_a_stored_index_is_no_feature(index):
    pd.DataFrame({"x": [1.0, 2, 3]}, index).to_parquet("a.parquet")
    assert du.read("a.parquet").feature_names == ["x"]


def test_files_may_differ_in_order_and_width_of_types(ids_of):
    pq.write_table(pa.table({"k": pa.array([1], "int8"), "x": pa.array([1], "int8")}), "a.parquet")
    pq.write_table(pa.table({"x": [2.5], "k": [2**40]}), "b.parquet")
    data = du.read("*.parquet", ids="k")
    assert (data.compute().tolist(), ids_of(data)) == ([[1], [2.5]], {"k": [1, 2**40]})


def test_a_key_that_floats_would_round_is_refused():
    pq.write_table(pa.table({"x": [0.5, 1], "key": [1, 2**53 + 1]}), "a.parquet")
    with pytest.raises(ValueError, match=r'a\.parquet, row 1, column "key": .*--ids'):
        du.read("a.parquet").compute()


def test_a_gap_is_reported_with_file_row_and_column(small_blocks):
    values = np.ones((3000, 2))
    values[2345, 1] = np.inf
    pq.write_table(table_of(values), "a.parquet")
    with pytest.raises(ValueError, match=r'a\.parquet, row 2,345, column "c1": .*infinity'):
        du.StandardScaler().fit(du.read("a.parquet"))


def test_a_huge_row_group_is_decoded_once_in_any_order(small_blocks, monkeypatch):
    values = np.random.default_rng(0).normal(size=(10_000, 2))
    pq.write_table(table_of(values), "a.parquet")
    starts, batches = [], parquet.decoding._batches
    monkeypatch.setattr(parquet.decoding, "_batches", lambda *a: starts.append(1) or batches(*a))
    loaders = du.read("a.parquet").layout.loaders()
    order = random.Random(0).sample(range(len(loaders)), len(loaders))
    blocks = {index: loaders[index]().values for index in order}
    np.testing.assert_array_equal(np.vstack([blocks[i] for i in sorted(blocks)]), values)
    assert (len(loaders), len(starts)) == (40, 1)


def test_a_huge_row_group_is_never_in_memory_whole():
    values = np.random.default_rng(0).normal(size=(3_000_000, 2))
    pq.write_table(table_of(values), "a.parquet", row_group_size=len(values), compression=None)
    before = pa.total_allocated_bytes()
    with settings.override(block_size="1MB"):
        held = du.read("a.parquet").sum(lambda block: [pa.total_allocated_bytes() - before])
    assert max(held) < values.nbytes / 3


def test_a_wide_row_group_is_decoded_in_bands_under_a_small_limit():
    values = np.random.default_rng(0).normal(size=(20_000, 200))
    pq.write_table(table_of(values), "a.parquet")
    before = pa.total_allocated_bytes()
    with settings.override(block_size="1MB", memory_limit="16MB"):
        data = du.read("a.parquet")
        held = data.sum(lambda block: [pa.total_allocated_bytes() - before])
        np.testing.assert_array_equal(data, values)
    assert max(held) < 16e6 < values.nbytes


def test_a_huge_row_group_on_workers(on_cluster, small_blocks):
    values = np.random.default_rng(0).normal(size=(3000, 2))
    pq.write_table(table_of(values), "a.parquet")
    with on_cluster():
        np.testing.assert_array_equal(du.read("a.parquet"), values)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-100], lambda b: b[:2000] + bytes(50) + b[2050:]]
)
def test_damage_is_named(damage, small_blocks):
    du.write(np.random.default_rng(0).normal(size=(3000, 2)), "a.parquet")
    Path("a.parquet").write_bytes(damage(Path("a.parquet").read_bytes()))
    with pytest.raises(ValueError, match=r"a\.parquet is damaged"):
        du.read("a.parquet").compute()
