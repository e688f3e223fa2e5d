from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr

import dunsup as du


def parts(folder, numbers):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Path(f"{folder}/part-{number}.csv").write_text(f"x\n{number}\n")


@pytest.mark.parametrize(
    "paths", ["d", "d/", "d/*", "d/part-*.csv", [f"d/part-{n}.csv" for n in (1, 10, 2)]]
)
def test_files_come_in_natural_order_without_hidden_ones(paths):
    parts("d", [10, 2, 1])
    parts("d/.draft", [7])
    Path("d/_SUCCESS").touch()
    Path("d/.part-1.csv.crc").write_bytes(b"\0\1")
    assert du.read(paths).compute().ravel().tolist() == [1, 2, 10]


def test_a_marker_that_the_shell_hands_over_is_skipped():
    parts("d", [1])
    Path("d/_SUCCESS").touch()
    assert du.read(["d/_SUCCESS", "d/part-1.csv"]).n_rows == 1


def test_a_file_of_another_kind_in_a_folder_is_reported():
    parts("d", [1])
    Path("d/part-2.csv.bz2").write_bytes(b"BZh")
    with pytest.warns(UserWarning, match=r"Skipped 1 .*part-2\.csv\.bz2"):
        du.read("d")


def test_a_name_with_brackets_is_not_a_pattern():
    Path("a[1].csv").write_text("x\n5\n")
    Path("a1.csv").write_text("x\n6\n")
    assert du.read("a[1].csv").compute().tolist() == [[5]]


def test_tiny_files_share_a_block_and_keep_their_places(ids_of):
    parts("d", range(200))
    Path("d/part-150.csv").write_text("x\n1\nNA\n")
    data = du.read("d")
    assert len(data.layout.parts) == 1
    ids = ids_of(data)
    assert (ids["file"][151], ids["row"][150:153]) == ("d/part-150.csv", [0, 1, 0])
    with pytest.raises(ValueError, match=r'part-150\.csv, line 3, column "x": .*missing'):
        du.StandardScaler().fit(data)


def test_rows_of_large_csv_files_are_numbered_within_their_file(small_blocks):
    for name, count in [("a.csv", 3000), ("b.csv", 2), ("c.csv", 1700)]:
        pd.DataFrame({"x": range(count)}).to_csv(name, index=False)
    du.write(du.read("?.csv"), "out.parquet")
    found = pd.read_parquet("out.parquet")
    assert found["file"].value_counts().to_dict() == {"a.csv": 3000, "b.csv": 2, "c.csv": 1700}
    assert (found["row"] == found["x"]).all()


def test_columns_are_matched_by_name():
    Path("a.csv").write_text("x,y\n1,2\n")
    Path("b.csv").write_text("y;x\n4;3\n")
    assert du.read("*.csv").compute().tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("names", [("a.csv", "b.csv"), ("b.csv", "a.csv")])
def test_a_column_that_one_file_lacks_is_an_error(names):
    Path(names[0]).write_text("x,y\n1,2\n")
    Path(names[1]).write_text("x\n3\n")
    with pytest.raises(ValueError, match=f'{names[1]} has no column "y"'):
        du.read("*.csv")
    assert du.read("*.csv", exclude="y").n_rows == 2


def test_workers_find_relative_paths(on_cluster, monkeypatch):
    parts("d", [1, 2])
    data = du.read("d")
    monkeypatch.chdir("/")
    with on_cluster():
        assert data.compute().ravel().tolist() == [1, 2]


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "npy", "zarr"])
def test_urls_are_read_through_fsspec(suffix, tmp_path, small_blocks):
    values = np.random.default_rng(0).normal(size=(500, 3))
    du.write(values, f"a.{suffix}")
    url = f"memory://{tmp_path.name}/a.{suffix}"
    fsspec.filesystem("memory").put(f"a.{suffix}", url, recursive=True)
    np.testing.assert_array_equal(du.read(url), values)


@pytest.mark.parametrize(
    ("paths", "error", "message"),
    [
        ("none.csv", FileNotFoundError, "none.csv does not exist"),
        ("*.parquet", FileNotFoundError, r"No file matches \*.parquet"),
        ("empty", FileNotFoundError, "empty holds no data files"),
        ("a.xlsx", ValueError, "a.xlsx is a spreadsheet.*as CSV"),
        (["a.npy", "b.zarr"], ValueError, "a.npy is npy and b.zarr is Zarr"),
        (["a.npy", "wide.npy"], ValueError, "a.npy has 2 columns and wide.npy has 3"),
        ("delta", ValueError, "Delta Lake"),
    ],
)
def test_what_cannot_be_a_data_set_is_named(paths, error, message):
    Path("empty").mkdir()
    Path("delta/_delta_log").mkdir(parents=True)
    Path("a.xlsx").write_bytes(b"PK")
    np.save("a.npy", np.eye(2))
    np.save("wide.npy", np.eye(3))
    zarr.save("b.zarr", np.eye(2))
    with pytest.raises(error, match=message):
        du.read(paths)
