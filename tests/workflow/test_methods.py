from pathlib import Path
from typing import Literal

import numpy as np
import pytest

import dunsup as du
from dunsup.cli import main
from dunsup.estimator import RowFunction, Transformer, numbered
from dunsup.estimator.parameters import Count, Seed, Share
from dunsup.workflow.methods import Method, methods


class Shift(Transformer):
    """Add a number to every value.

    Parameters
    ----------
    by : int, float or "nothing"
        The number to add.
    downwards : bool
        Whether to subtract it.
    """

    method = "shift"

    def __init__(
        self,
        by: Count | Share | Literal["nothing"] | None = 1,
        downwards: bool = False,
        table: np.ndarray | None = None,
        random_state: Seed = None,
    ):
        self.by, self.downwards, self.table, self.random_state = by, downwards, table, random_state

    def _fit(self, data, X):
        self.step_ = -self.by if self.downwards else self.by

    def _transformation(self, schema):
        return RowFunction(
            lambda rows: rows + self.step_, numbered("x", schema.n_columns, schema.dtype)
        )


@pytest.mark.parametrize(
    ("text", "value"), [("3", 3), ("0.5", 0.5), ("nothing", "nothing"), ("None", None)]
)
def test_text_becomes_what_the_annotation_allows(text, value):
    by = Method(Shift).build({"by": text}).by
    assert (by, type(by)) == (value, type(value))


def test_the_seed_defaults_to_zero_and_arrays_are_not_offered():
    assert Method(Shift).build({}).random_state == 0
    assert list(Method(Shift).options) == ["by", "downwards", "random_state"]


def test_a_new_estimator_is_a_command_by_being_public(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(du, "Shift", Shift, raising=False)
    monkeypatch.setattr(du, "__all__", [*du.__all__, "Shift"])
    monkeypatch.chdir(tmp_path)
    assert main(["fit", "shift", "--help"]) == 0
    assert "The number to add." in capsys.readouterr().out
    np.save("a.npy", np.eye(2))
    assert main(["fit", "shift", "a.npy", "--by", "3", "--downwards", "--write", "b.npy"]) == 0
    np.testing.assert_array_equal(np.load("b.npy"), np.eye(2) - 3)


@pytest.mark.parametrize("name", methods())
def test_every_method_explains_its_options_and_runs_with_none(name, tmp_path, monkeypatch):
    assert all(option.help for option in methods()[name].options.values())
    monkeypatch.chdir(tmp_path)
    counts = np.random.default_rng(0).poisson(20, size=(60, 12))
    np.save("a.npy", counts)
    Path("a.txt").write_text("\n".join(" w".join(map(str, row)) for row in counts))
    rows = "a.txt" if name == "count" else "a.npy"
    if name == "weight-columns":  # Its default needs latitudes.
        xarray = pytest.importorskip("xarray")
        maps = xarray.DataArray(counts.reshape(60, 3, 4), {"lat": [0, 30, 60]}, ["t", "lat", "lon"])
        maps.to_netcdf(rows := "a.nc", engine="h5netcdf")
    Path("few.csv").write_text("row,label\n0,4\n1,7\n")
    labels = ["--labels", "few.csv"] * hasattr(methods()[name].make, "least_classes")
    assert main(["fit", name, rows, *labels, "-o", "m.zarr", "--write", "first.npy"]) == 0
    assert main(["show", "m.zarr", "--json"]) == main(["show", "m.zarr"]) == 0
    assert main(["apply", "m.zarr", rows, "-o", "again.npy"]) == 0
    again, first = np.load("again.npy"), np.load("first.npy")
    if name == "neighbors":  # In a fit a row is not its own neighbour, so the distances shift.
        again, first = again[:, 6:], first[:, 5:-1]
    if labels:  # A fit keeps the given labels, and may judge its own rows together.
        assert (first[:2].tolist(), first.shape) == ([4, 7], again.shape)
        first = du.load("m.zarr").predict(counts)
    np.testing.assert_array_equal(again, first)
