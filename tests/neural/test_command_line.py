import numpy as np
import pandas as pd
import pytest

import dunsup as du
from dunsup.cli import main
from tests.rows import blobs

SMALL = "--hidden-layer-sizes 16 --max-iter 40 --no-early-stopping --quiet"


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("images.npy", blobs(400, 16).reshape(-1, 4, 4))


def run(line):
    assert main(line.split()) == 0


def test_a_vae_writes_its_extras_reports_its_pictures_and_goes_on_from_a_model(tmp_path, capsys):
    extras = "--with reconstruction_error,lower_bound"
    run(f"fit vae images.npy --n-components 2 {SMALL} -o m.zarr --write out.parquet {extras}")
    model, table = du.load("m.zarr"), pd.read_parquet("out.parquet")
    np.testing.assert_array_equal(table.lower_bound, model.score_samples(blobs(400, 16)))
    assert list(table) == ["component_0", "component_1", "reconstruction_error", "lower_bound"]
    run("report m.zarr images.npy -o report.html")
    for title in "Components", "Convergence", "Reconstructions", "New rows":
        assert title in (tmp_path / "report.html").read_text("utf-8")
    run("fit vae images.npy --start-from m.zarr -o next.zarr")
    assert "each component has kept its number" in capsys.readouterr().out
    assert du.load("next.zarr").history_[0] < model.history_[0]


def test_a_sweep_compares_errors_on_held_out_rows():
    run(f"sweep autoencoder images.npy --vary n_components=1,4,8 {SMALL} -o sweep.csv")
    errors = pd.read_csv("sweep.csv").reconstruction_error
    assert errors.is_monotonic_decreasing
    assert errors.iloc[-1] < blobs(400, 16).var(axis=0).sum() / 10
