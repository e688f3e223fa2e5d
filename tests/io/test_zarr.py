import tracemalloc
from pathlib import Path

import numcodecs
import numpy as np
import pandas as pd
import pytest
import zarr

import dunsup as du
from dunsup.engine import settings

VALUES = np.random.default_rng(0).normal(size=(1003, 6))


@pytest.mark.parametrize(
    "layout",
    [
        {"chunks": (20, 6)},
        {"chunks": (20, 4)},
        {"chunks": (20, 6), "compressors": None},
        {"chunks": (20, 6), "serializer": zarr.codecs.BytesCodec(endian="big")},
        {"chunks": (20, 6), "filters": [zarr.codecs.TransposeCodec(order=(1, 0))]},
        {"chunks": (10, 3), "shards": (500, 6)},
        {"chunks": (20, 6), "zarr_format": 2},
        {"chunks": (20, 6), "zarr_format": 2, "order": "F"},
        {"chunks": (20, 6), "zarr_format": 2, "dtype": ">f8"},
        {"chunks": (20, 6), "zarr_format": 2, "compressors": numcodecs.Blosc()},
        {"chunks": (20, 6), "zarr_format": 2, "compressors": numcodecs.GZip()},
    ],
    ids=str,
)
def test_every_layout_reads_back(layout, small_blocks):
    zarr.create_array("a.zarr", shape=VALUES.shape, **{"dtype": "f8", **layout})[:] = VALUES
    data = du.read("a.zarr")
    assert len(data.lengths()) > 10
    np.testing.assert_array_equal(data, VALUES)


@pytest.mark.parametrize(
    ("shard", "lengths"), [(40, {80, 43}), (120, {120, 43}), (500, {80, 20, 3})]
)
def test_a_block_splits_only_a_shard_much_larger_than_itself(shard, lengths, small_blocks):
    zarr.create_array("a.zarr", data=VALUES, chunks=(10, 6), shards=(shard, 6))
    assert set(du.read("a.zarr").lengths()) <= lengths | {23}


def test_a_chunk_absent_from_a_foreign_store_is_the_fill_value():
    zarr.create_array("a.zarr", shape=(30, 2), chunks=(10, 2), dtype="f4", fill_value=7)[:10] = 1
    np.testing.assert_array_equal(du.read("a.zarr"), zarr.open("a.zarr")[:])


@pytest.mark.parametrize("chunk", ["values/c/3/0", "id_0/c/3"])
def test_a_chunk_absent_from_our_store_is_damage(chunk, small_blocks):
    du.write(pd.DataFrame({"n": "a", "x": np.zeros(1000)}), "a.zarr")
    assert not du.read("a.zarr").compute().any()
    Path("a.zarr", chunk).unlink()
    with pytest.raises(ValueError, match=r"a\.zarr is damaged.*chunk .* is missing"):
        du.read("a.zarr").compute()


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("c/1/0", lambda b: b[:-5]),
        ("c/1/0", lambda b: b""),
        ("c/1/0", lambda b: b[:99] + b"\1\2\3" + b[102:]),
        ("c/1/0", lambda b: numcodecs.Zstd().encode(bytes(48))),
        ("zarr.json", lambda b: b[:-5]),
    ],
)
def test_damage_is_named(file, damage, small_blocks):
    du.write(VALUES, "a.zarr")
    Path("a.zarr", file).write_bytes(damage(Path("a.zarr", file).read_bytes()))
    with pytest.raises(ValueError, match=r"a\.zarr is damaged"):
        du.read("a.zarr").compute()


def test_a_group_is_read_if_it_has_one_array():
    group = zarr.create_group("a.zarr")
    group["x"] = VALUES
    np.testing.assert_array_equal(du.read("a.zarr"), VALUES)
    group["y"] = VALUES[:, 0]
    with pytest.raises(ValueError, match=r"2 arrays: x \(1,003 x 6\), y.*--array"):
        du.read("a.zarr")
    np.testing.assert_array_equal(du.read("a.zarr/y"), VALUES[:, 0])
    np.testing.assert_array_equal(du.read("a.zarr", array="x"), VALUES)


def test_a_block_is_decoded_with_no_second_copy():
    with settings.override(block_size="100kB"):
        du.write(np.random.default_rng(0).normal(size=(200_000, 8)), "a.zarr")
    load = du.read("a.zarr").layout.loaders()[0]
    tracemalloc.start()
    block, peak = load(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * block.values.nbytes
