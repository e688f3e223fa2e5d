import sys

import numpy as np
import pytest
import zarr

import dunsup as du
from dunsup.engine import settings
from dunsup.io.zarr.chunks import ZarrArray
from tests.cubes import make_sea

xr, netCDF4 = pytest.importorskip("xarray"), pytest.importorskip("netCDF4")
sea = pytest.fixture(make_sea)
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

PACKED = {"dtype": "i2", "scale_factor": np.float32(0.01), "add_offset": 280.0, "_FillValue": -999}


def save(cube, path, encoding=None, chunks=None, **options):
    encoding = {"sst": dict(encoding or {})}
    if path.endswith(".nc"):
        encoding["sst"] |= {"chunksizes": chunks, "zlib": True} if chunks else {}
        cube.to_netcdf(path, encoding=encoding, **options)
    else:
        encoding["sst"] |= {"chunks": chunks} if chunks else {}
        cube.to_zarr(path, encoding=encoding, **options)


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("a.nc", {"engine": "netcdf4"}),
        ("a.nc", {"engine": "h5netcdf", "chunks": (60, 9, 8), "unlimited_dims": ["time"]}),
        ("a.zarr", {"zarr_format": 2, "chunks": (25, 5, 5)}),
        ("a.zarr", {"zarr_format": 3, "chunks": (7, 12, 16)}),
    ],
    ids=str,
)
@pytest.mark.parametrize("encoding", [None, PACKED, {"_FillValue": -1e30, "dtype": "f4"}], ids=str)
def test_a_store_reads_as_xarray_reads_it(sea, path, options, encoding, ids_of):
    save(sea, path, encoding, **options)
    with settings.override(block_size=10_000), xr.open_dataarray(path) as expected:
        data = du.read(path)
        assert data.dtype == expected.dtype and max(data.lengths()) <= 25
        np.testing.assert_array_equal(data, expected.to_numpy().reshape(60, -1))
    assert ids_of(data) == {"time": list(sea.time.to_index())}
    grid = data.schema.grid
    assert (grid.dimensions, grid.labels("lat").tolist()) == (("lat", "lon"), list(sea.lat))


def test_a_cube_chunked_along_space_decodes_each_chunk_once(sea, monkeypatch):
    save(sea, "a.zarr", chunks=(60, 4, 4))
    cells, read = [], ZarrArray.read

    def counted(array, index):
        values = read(array, index)
        cells.extend([values.size] * (values.ndim == 3))
        return values

    monkeypatch.setattr(ZarrArray, "read", counted)
    with settings.override(block_size=16_000):
        np.testing.assert_array_equal(du.read("a.zarr"), sea.to_numpy().reshape(60, -1))
    assert sum(cells) == sea.size and 8 * max(cells) <= 16_000


def test_the_path_of_a_variable_is_decoded_too(sea):
    save(sea, "a.zarr", PACKED, zarr_format=2)
    data = du.read("a.zarr/sst")
    np.testing.assert_array_equal(data, du.read("a.zarr"))
    assert data.schema.grid.labels("lon") is not None


@pytest.mark.parametrize("path", ["a.nc", "a.zarr"])
@pytest.mark.parametrize("chunks", [None, (4, 4, 60)])
def test_rows_are_along_time_if_space_comes_first(sea, path, chunks, small_blocks):
    save(sea.transpose("lat", "lon", "time"), path, chunks=chunks)
    np.testing.assert_array_equal(du.read(path), sea.to_numpy().reshape(60, -1))


def test_coordinates_and_their_bounds_are_no_candidates(sea):
    cubes = sea.to_dataset().assign(lat_bnds=(("lat", "side"), np.zeros((12, 2))))
    cubes = cubes.assign_coords(area=sea[0].drop_vars("time"), depth=5.0)
    cubes.lat.attrs["bounds"] = "lat_bnds"
    cubes.to_netcdf("a.nc")
    assert set(du.read("a.nc").schema.grid.coordinates) == {"lat", "lon", "area"}
    cubes.assign(ice=-cubes.sst.variable).to_netcdf("b.nc")
    with pytest.raises(ValueError, match=r"2 arrays: ice \(60 x 12 x 16\), sst"):
        du.read("b.nc")
    np.testing.assert_array_equal(du.read("b.nc", array="ice"), -du.read("a.nc").compute())


def test_gaps_that_xarray_would_miss_are_gaps():
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("row", 3)
        file.createVariable("unnamed", "f4", ["row"])[:] = np.ma.masked_equal([1, 2, 3], 2)
        file.createVariable("long", "f4", ["row"])[:] = [1, -9.96921e36, 3]
        file["long"].setncattr("missing_value", np.float64(-9.96921e36))
    for array in "unnamed", "long":
        np.testing.assert_array_equal(du.read("a.nc", array=array), [1, np.nan, 3])


def test_times_of_a_model_calendar_travel_as_text(sea, ids_of):
    times = xr.date_range("2000-02-29", periods=60, calendar="360_day", use_cftime=True)
    save(sea.assign_coords(time=times), "a.nc")
    assert ids_of(du.read("a.nc"))["time"][1] == "2000-02-30 00:00:00"


def test_files_of_one_cube_must_lie_on_one_grid(sea, ids_of):
    save(sea[:20], "1.nc")
    save(sea[20:], "2.nc", PACKED)
    assert ids_of(du.read("*.nc")) == {"time": list(sea.time.to_index())}
    save(sea[:, ::-1], "3.nc")
    with pytest.raises(ValueError, match=r"1\.nc and 3\.nc differ in lat"):
        du.read("*.nc")


def test_our_own_stores_keep_the_grid(sea):
    save(sea, "a.nc")
    model = du.StandardScaler().fit(data := du.read("a.nc"))
    du.write(model.transform(data), "scaled.zarr")
    du.write(model.inverse_transform(du.read("scaled.zarr", ids=[])), "back.npy")
    np.testing.assert_allclose(np.load("back.npy"), sea)


def test_netcdf_3_is_named_with_a_way_to_convert_it(sea):
    save(sea, "a.nc", format="NETCDF3_CLASSIC")
    with pytest.raises(ValueError, match=r"a\.nc is .*netCDF-3.*nccopy"):
        du.read("a.nc")


def test_without_xarray_only_encoded_arrays_ask_for_it(monkeypatch):
    zarr.create_array("plain.zarr", data=np.eye(2), dimension_names=["row", "x"])
    zarr.create_array("packed.zarr", data=np.eye(2), attributes={"scale_factor": 0.5})
    np.testing.assert_array_equal(du.read("packed.zarr"), np.eye(2) / 2)
    monkeypatch.setitem(sys.modules, "xarray", None)
    np.testing.assert_array_equal(du.read("plain.zarr"), np.eye(2))
    with pytest.raises(ValueError, match=r"pip install 'dunsup\[xarray\]'"):
        du.read("packed.zarr")


def test_workers_read_the_same_cube(sea, on_cluster):
    save(sea, "a.nc", PACKED, chunks=(60, 9, 8))
    with on_cluster(), settings.override(block_size=20_000):
        found = du.read("a.nc").compute()
    np.testing.assert_array_equal(found, du.read("a.nc"))
