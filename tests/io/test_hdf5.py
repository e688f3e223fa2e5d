import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dunsup as du
from dunsup.engine import settings

h5py = pytest.importorskip("h5py")

IMAGES = np.random.default_rng(0).normal(size=(203, 30, 20))
FLAT = IMAGES.reshape(203, -1)


def save(name="a.h5", **arrays):
    with h5py.File(name, "w") as file:
        file.update(arrays)


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"dtype": ">f8"},
        {"chunks": (16, 30, 20)},
        {"chunks": (16, 11, 7), "compression": "gzip"},
        {"chunks": (16, 11, 7), "compression": "gzip", "shuffle": True, "dtype": ">f8"},
        {"chunks": (203, 4, 3), "compression": "gzip", "shuffle": True},
        {"chunks": (150, 4, 3), "compression": "lzf"},
        {"chunks": (16, 30, 20), "fletcher32": True},
        {"chunks": (2, 3, 4)},
    ],
    ids=str,
)
@pytest.mark.parametrize("userblock", [0, 512])
def test_every_layout_reads_back(layout, userblock):
    with h5py.File("a.h5", "w", userblock_size=userblock) as file:
        file.create_dataset("deep/images", data=IMAGES, **layout)
    with settings.override(block_size="100kB"):
        data = du.read("a.h5")
    assert data.schema.grid.shape == (30, 20) and max(data.lengths()) * FLAT[0].nbytes <= 100_000
    np.testing.assert_array_equal(data, FLAT)


@pytest.mark.parametrize("chunks", [None, (50, 50)])
@pytest.mark.parametrize("written", [slice(0), slice(60, 90)])
def test_what_was_never_written_is_the_fill_value(chunks, written):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", (200, 50), "f4", chunks=chunks, fillvalue=7)[written] = 1
        expected = file["x"][:]
    np.testing.assert_array_equal(du.read("a.h5"), expected)


def test_array_picks_one_of_several():
    save(**{"train/images": IMAGES, "test/images": IMAGES[:9], "labels": np.arange(203)})
    with pytest.raises(ValueError, match=r"3 arrays: labels \(203\), test/images \(9 x 30 x 20\)"):
        du.read("a.h5")
    with pytest.raises(ValueError, match=r"2 arrays.*--array"):
        du.read("a.h5", array="images")
    with pytest.raises(ValueError, match='nearest name is "train/images"'):
        du.read("a.h5", array="trian/images")
    np.testing.assert_array_equal(du.read("a.h5", array="/test/images"), FLAT[:9])
    np.testing.assert_array_equal(du.read("a.h5", array="labels"), np.arange(203))


def test_files_whose_rows_differ_in_shape_are_refused():
    save("a.h5", x=IMAGES)
    save("b.h5", x=IMAGES.reshape(-1, 20, 30))
    with pytest.raises(ValueError, match="differ in their shape: 30 x 20 and 20 x 30"):
        du.read("*.h5")


def test_values_in_other_files_are_refused():
    layout = h5py.VirtualLayout((5, 2), "f4")
    layout[:] = h5py.VirtualSource("gone.h5", "x", (5, 2))
    with h5py.File("a.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    with pytest.raises(ValueError, match="in other files"):
        du.read("a.h5").compute()


def test_a_filter_that_h5py_lacks_is_named():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", (9, 9), "f4", compression=511, allow_unknown_filter=True)
    with pytest.raises(ValueError, match=r"compressed with 511.*gzip"):
        du.read("a.h5").compute()


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-99], lambda b: b"", lambda b: b[:-999] + bytes(999), lambda b: b[1:]]
)
def test_damage_is_named(damage):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", data=IMAGES, chunks=(50, 30, 20), compression="gzip")
    Path("a.h5").write_bytes(damage(Path("a.h5").read_bytes()))
    with pytest.raises(ValueError, match=r"^a\.h5 is damaged"):
        du.read("a.h5").compute()


def test_layouts_that_would_be_misread_are_named():
    save(**{"matrix": FLAT, "row_attrs/Gene": ["a"], "col_attrs/CellID": ["b"]})
    with pytest.raises(ValueError, match=r"Loom.*read_loom"):
        du.read("a.h5")
    with h5py.File("b.h5", "w") as file:
        file["df/block0_values"] = FLAT
        file["df"].attrs["pandas_type"] = np.bytes_("frame")
    with pytest.raises(ValueError, match=r"pandas\.read_hdf"):
        du.read("b.h5")


def test_without_h5py_the_message_says_how_to_install_it(monkeypatch):
    save(x=FLAT)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ValueError, match=r"a\.h5 needs h5py: pip install 'dunsup\[hdf5\]'"):
        du.read("a.h5")
    du.write(pd.DataFrame(FLAT[:, :2]), "a.zarr")
    np.testing.assert_array_equal(du.read("a.zarr"), FLAT[:, :2])
