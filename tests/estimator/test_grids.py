"""Images and cubes as the input of estimators."""

import pickle

import dask.array as da
import numpy as np
import pytest
import sklearn.decomposition
import zarr
from sklearn.pipeline import make_pipeline

import dunsup as du
from dunsup.engine import settings
from tests.cubes import assert_equal_to_eofs, make_sea

xr = pytest.importorskip("xarray")
sea = pytest.fixture(make_sea)

IMAGES = np.random.default_rng(0).normal(size=(50, 4, 3, 2))


@pytest.mark.parametrize(
    "kind", [np.asfortranarray, zarr.array, lambda images: da.from_array(images, (7, 3, 2, 1))]
)
def test_images_are_laid_flat_and_their_shape_is_remembered(kind):
    flat, model = IMAGES.reshape(50, -1), du.PCA(3).fit(kind(IMAGES))
    peer = sklearn.decomposition.PCA(3).fit(flat)
    np.testing.assert_allclose(
        model.unflatten(model.components_), peer.components_.reshape(3, 4, 3, 2)
    )
    for rows in kind(IMAGES), flat:
        np.testing.assert_allclose(model.transform(rows), peer.transform(flat))
    with pytest.raises(ValueError, match="rows are 4 x 3 x 2, and the input's are 3 x 4 x 2"):
        model.transform(IMAGES.transpose(0, 2, 1, 3))


def opened(cube, folder, **options):
    cube.to_zarr(folder / "a.zarr", encoding={"sst": {"chunks": (60, 4, 8)}}, consolidated=False)
    return xr.open_dataset(folder / "a.zarr", consolidated=False, **options).sst


KINDS = {
    "in memory": lambda cube, _: cube,
    "time last": lambda cube, _: cube.transpose("lat", "lon", "time"),
    "Dask": lambda cube, _: cube.chunk(time=9, lon=5),
    "Dask along space": lambda cube, _: cube.chunk(lat=4, lon=8),
    "opened": opened,
    "not decoded": lambda cube, _: (
        (cube - 200).fillna(-9).assign_attrs(add_offset=200, _FillValue=-9)
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_weighted_components_equal_those_of_eofs(sea, kind, tmp_path):
    cube = KINDS[kind](sea, tmp_path)
    with settings.override(block_size=30_000):
        model = make_pipeline(du.ColumnWeighter(), du.PCA(3)).fit(cube)
        scores = model.transform(cube)
    assert (scores.dims, bool(scores.chunks)) == (("time", "component"), "Dask" in kind)
    xr.testing.assert_identical(scores.time, sea.time)
    pca = model[-1]
    assert_equal_to_eofs(sea, pca.unflatten(pca.components_), scores, pca.explained_variance_)


@pytest.mark.parametrize("chunks", [None, {"time": 25}])
def test_land_comes_back_as_nan(sea, chunks):
    cube = sea.chunk(chunks) if chunks else sea
    model = make_pipeline(du.StandardScaler(), du.ColumnWeighter(np.ones((12, 16))), du.PCA()).fit(
        cube
    )
    assert model[0].n_features_in_ == 12 * 16 - 4 * 7
    xr.testing.assert_allclose(model.inverse_transform(model.transform(cube)), sea)
    xr.testing.assert_allclose(model[0].unflatten(model[0].mean_), sea.mean("time"))


def test_a_gap_at_sea_is_an_error_that_names_its_cell(sea):
    sea[0, 1, 2] = np.nan
    with pytest.raises(ValueError, match=r'row 0, column "lat=80.0 lon=20.1": .* missing'):
        du.PCA(2).fit(sea)
    with pytest.raises(ValueError, match="Every value"):
        du.PCA(2).fit(sea * np.nan)


def test_cells_are_matched_by_their_coordinates(sea, tmp_path):
    du.save(du.PCA(2).fit(sea[:, :10]), tmp_path / "model.zarr")
    model = pickle.loads(pickle.dumps(du.load(tmp_path / "model.zarr")))
    expected = model.transform(sea[:, :10])
    for same in [
        sea.fillna(0),
        sea[:, ::-1].transpose("time", "lon", "lat"),
        sea.assign_coords(lon=sea.lon.astype("f4")).rename(lat="latitude"),
        sea[:, :10].to_numpy(),
    ]:
        np.testing.assert_array_equal(model.transform(same), expected)
    with pytest.raises(ValueError, match=r"needs lon=0\.1, which the input does not have"):
        model.transform(sea.assign_coords(lon=sea.lon + 0.5))


def test_a_curved_grid_is_weighted_and_must_be_the_same(sea):
    latitudes = xr.DataArray(np.add.outer(np.arange(16.0), np.arange(12)), dims=["x", "y"])
    curved = xr.DataArray(sea.data, {"nav_lat": latitudes}, ["time", "y", "x"])
    model = du.ColumnWeighter().fit(curved)
    expected = curved * np.sqrt(np.cos(np.radians(latitudes)))
    np.testing.assert_allclose(model.transform(curved), expected)
    with pytest.raises(ValueError, match="nav_lat is not the model's"):
        model.transform(curved[:, ::-1])


def test_named_and_dated_columns_keep_their_labels(sea, tmp_path):
    stations = sea[:, 0].rename(lon="town").assign_coords(town=list("abcdefghijklmnop"))
    for cube in stations.drop_vars("lat"), stations.drop_vars("lat").T:
        du.save(du.StandardScaler().fit(cube), tmp_path / "model.zarr", overwrite=True)
        scaled = du.load(tmp_path / "model.zarr").transform(cube)
        xr.testing.assert_allclose(scaled, (cube - cube.mean(axis=0)) / cube.std(axis=0))


def test_labels_have_the_rows_coordinates(sea, tmp_path):
    model = du.KMeans(2, random_state=0).fit(sea)
    assert model.labels_.name == "label" and model.labels_.time.equals(sea.time)
    np.testing.assert_array_equal(model.labels_, model.predict(sea.to_numpy()))
    du.save(model, tmp_path / "model.zarr")


@pytest.mark.parametrize(
    ("weights", "message"),
    [("coslat", "no coordinate"), ([1, 2], r"shape \(2,\)"), (-np.ones(24), "not negative")],
)
def test_weights_that_do_not_suit_the_columns_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        du.ColumnWeighter(weights).fit(IMAGES)
