import json

import numpy as np
import pandas as pd
import pytest
import sklearn.decomposition
import zarr

from tests.cubes import assert_equal_to_eofs, make_sea

xr, anndata = pytest.importorskip("xarray"), pytest.importorskip("anndata")
sea = pytest.fixture(make_sea)


def test_exported_components_of_a_cube_are_its_eofs(dunsup, sea):
    sea.to_netcdf("sea.nc", encoding={"sst": {"_FillValue": -999}})
    fit = dunsup("fit pca sea.nc --column-weights coslat --n-components 3 -o model.zarr")
    assert "lat x lon (12 x 16)" in fit.err and "Left out 28 of the 192 cells" in fit.err
    dunsup("apply model.zarr sea.nc -o scores.csv")
    scores = pd.read_csv("scores.csv", index_col="time", parse_dates=True)
    assert list(scores.index) == list(sea.time.to_index())
    variances = json.loads(dunsup("show model.zarr --json").out)["steps"][-1]["explained_variance_"]
    for suffix in "nc", "zarr", "npy", "parquet":
        dunsup(f"show model.zarr --export components -o eofs.{suffix}")
    components = xr.load_dataarray("eofs.nc")
    assert_equal_to_eofs(sea, components, scores.to_numpy(), variances)
    xr.testing.assert_identical(xr.load_dataarray("eofs.zarr", consolidated=False), components)
    np.testing.assert_array_equal(np.load("eofs.npy"), components)
    cells = pd.read_parquet("eofs.parquet").set_index(["component", "lat", "lon"])["components"]
    pd.testing.assert_series_equal(cells, components.to_series())


@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_centres_of_a_cube_with_gaps_are_maps_in_its_units(dunsup, sea, missing):
    sea[0, 1, 2] = np.nan
    sea.to_netcdf("sea.nc")
    preparing = f"--missing {missing} --standardize --column-weights coslat"
    dunsup(f"fit kmeans sea.nc {preparing} --n-clusters 2 -o model.zarr --write labels.csv")
    dunsup("show model.zarr --export centres -o centres.nc")
    labels = xr.DataArray(pd.read_csv("labels.csv")["label"].to_numpy(), dims="time", name="label")
    centres, filled = xr.load_dataarray("centres.nc"), sea.fillna(sea.mean("time"))
    np.testing.assert_allclose(centres, filled.groupby(labels).mean())
    assert centres["size"].sum() == 60 - (missing == "drop")


def test_components_of_images_are_images(dunsup):
    images = np.random.default_rng(0).integers(256, size=(90, 5, 4), dtype=np.uint8)
    np.save("images.npy", images)
    dunsup("fit pca images.npy --n-components 2 -o model.zarr")
    for suffix in "zarr", "csv":
        dunsup(f"show model.zarr --export components -o out.{suffix}")
    expected = sklearn.decomposition.PCA(2).fit(images.reshape(90, -1)).components_
    np.testing.assert_allclose(zarr.load("out.zarr"), expected.reshape(2, 5, 4), atol=1e-4)
    np.testing.assert_allclose(pd.read_csv("out.csv", index_col="component"), expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*Moving", "ignore:::anndata")
@pytest.mark.parametrize(
    "input", ["pbmc68k_reduced.h5ad", "pbmc68k_reduced.h5ad --array raw", "10x_v3_chr21"]
)
def test_public_cells_go_through_fit_and_apply(dunsup, shared_data, input):
    path = shared_data / "singlecell" / input.split()[0]
    if is_counts := path.is_dir():
        X = anndata.io.read_mtx(path / "matrix.mtx.gz").X.T.toarray()
        names = pd.read_csv(path / "barcodes.tsv.gz", header=None)[0]
    else:
        cells = anndata.read_h5ad(path)
        X, names = cells.raw.X.toarray() if "raw" in input else cells.X, cells.obs_names
    fit = dunsup(f"fit pca {path.parent}/{input} --n-components 3 -o model.zarr")
    assert ("raw counts" in fit.err) == is_counts
    dunsup(f"apply model.zarr {path} -o scores.parquet")
    scores = pd.read_parquet("scores.parquet")
    expected = sklearn.decomposition.PCA(3, svd_solver="full").fit_transform(X.astype(float))
    assert list(scores.iloc[:, 0]) == list(names)
    np.testing.assert_allclose(scores.iloc[:, 1:], expected, atol=2e-3)


def test_counts_that_are_normalised_get_no_note(dunsup, shared_data):
    folder = shared_data / "singlecell" / "10x_v3_chr21"
    assert (
        "raw counts" not in dunsup(f"fit pca {folder} --normalize-total --log --n-components 2").err
    )
