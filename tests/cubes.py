"""A small climate cube."""

import numpy as np
import pandas as pd
import pytest


def make_sea():
    """Three patterns and noise on (time, lat, lon), from the pole down, with NaN on land."""
    xarray, random = pytest.importorskip("xarray"), np.random.default_rng(0)
    patterns = (random.normal(size=(60, 3)) * [5, 3, 2]) @ random.normal(size=(3, 12 * 16))
    values = (285 + patterns + random.normal(size=patterns.shape)).reshape(60, 12, 16)
    values[:, 3:7, 2:9] = np.nan
    coordinates = {
        "time": pd.date_range("2000-01-01", periods=60, freq="MS"),
        "lat": ("lat", np.linspace(90, -20, 12, dtype=np.float32), {"units": "degrees_north"}),
        "lon": 0.1 + 10 * np.arange(16),
    }
    return xarray.DataArray(values, coordinates, list(coordinates), "sst")


def assert_equal_to_eofs(cube, components, scores, variances):
    """The leading three, weighted by area, are those of the package eofs but for their signs."""
    weights = np.sqrt(np.cos(np.radians(cube.lat.to_numpy().astype(float))))[:, None]
    solver = pytest.importorskip("eofs.xarray").Eof(cube, weights=weights)
    expected = solver.eofs(neofs=3)
    signs = np.sign(np.nansum(components.data * expected.data, axis=(1, 2)))
    np.testing.assert_allclose(components * signs[:, None, None], expected, atol=1e-9)
    np.testing.assert_allclose(scores * signs, solver.pcs(npcs=3), atol=1e-8)
    np.testing.assert_allclose(variances, solver.eigenvalues(neigs=3))
    assert components.dims[1:] == ("lat", "lon")
    assert components.lat.identical(cube.lat) and components.lon.identical(cube.lon)
