import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import dunsup as du
from dunsup.workflow.describing import centres, describe
from tests.rows import blobs


@pytest.mark.parametrize("method", ["gmm", "minibatch-gmm", "bayesian-gmm"])
def test_a_fit_writes_labels_probabilities_and_densities(method, tmp_path):
    rows = pd.DataFrame(blobs(), columns=list("abcde"))
    rows.to_parquet(tmp_path / "rows.parquet")
    command = f"fit {method} rows.parquet --n-components 3 --standardize -o model.zarr "
    command += "--write out.parquet --with probabilities,log_density"
    subprocess.run([sys.executable, "-m", "dunsup", *command.split()], cwd=tmp_path, check=True)
    model, found = du.load(tmp_path / "model.zarr"), pd.read_parquet(tmp_path / "out.parquet")
    assert list(found) == ["label", *(f"probability_{k}" for k in range(3)), "log_density"]
    expected = model.predict(rows), model.predict_proba(rows), model.score_samples(rows)
    np.testing.assert_array_equal(found, np.column_stack(expected))
    np.testing.assert_allclose(centres(model), rows.groupby(found.label).mean(), atol=0.05)
    assert describe(model)["steps"][-1]["weights_"] == model[-1].weights_.tolist()
