import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import sklearn.preprocessing
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import dunsup as du
from tests.rows import blobs, in_blocks

X = blobs()


@pytest.fixture
def path(tmp_path):
    du.save(du.KMeans(3, random_state=0).fit(X), tmp_path / "model.zarr")
    return tmp_path / "model.zarr"


def edit_header(path, change):
    document = json.loads((path / "zarr.json").read_text())
    change(document["attributes"]["dunsup"])
    (path / "zarr.json").write_text(json.dumps(document))


def test_a_pipeline_fitted_on_a_cluster_loads_in_a_new_process(on_cluster, tmp_path):
    with on_cluster():
        model = make_pipeline(du.StandardScaler(), du.PCA(0.9), du.KMeans(3, random_state=0))
        du.save(model.fit(in_blocks(X, 4)), tmp_path / "model.zarr")
    np.save(tmp_path / "rows.npy", X)
    program = (
        "import dunsup, numpy; model = dunsup.load('model.zarr');"
        "print(model.predict(numpy.load('rows.npy')).tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert json.loads(printed) == model.predict(X).tolist()


def test_an_existing_model_is_replaced_only_when_asked(path):
    other = du.KMeans(2, random_state=np.random.RandomState(0)).fit(X)
    with pytest.raises(FileExistsError):
        du.save(other, path)
    assert du.load(path).n_clusters == 3
    du.save(other, path, overwrite=True)
    np.testing.assert_array_equal(du.load(path).labels_, other.labels_)


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (
            lambda: du.KMeans(2, init=lambda rows, k, random_state: rows[:k]).fit(X),
            ValueError,
            "init is a function",
        ),
        (
            lambda: make_pipeline(sklearn.preprocessing.StandardScaler(), du.PCA()).fit(X),
            ValueError,
            "not one of dunsup's",
        ),
        (lambda: du.PCA(), NotFittedError, "not fitted"),
    ],
)
def test_what_cannot_be_stored_as_data_is_refused(model, error, message, tmp_path):
    with pytest.raises(error, match=message):
        du.save(model(), tmp_path / "model.zarr")
    assert not list(tmp_path.iterdir())


def centres(path):
    return path / "steps.0.fitted.cluster_centers_"


def flip_a_bit(path):
    chunk = centres(path) / "c" / "0" / "0"
    content = bytearray(chunk.read_bytes())
    content[len(content) // 2] ^= 1
    chunk.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (flip_a_bit, "damaged"),
        (lambda path: shutil.rmtree(centres(path) / "c"), "damaged"),
        (lambda path: shutil.rmtree(centres(path)), "damaged"),
        (lambda path: (path / "zarr.json").write_text("{"), "not a dunsup model"),
        (lambda path: edit_header(path, lambda h: h.update(version=99)), "version 99.*Upgrade"),
        (lambda path: edit_header(path, lambda h: h["record"].pop("steps")), "damaged"),
        (
            lambda path: edit_header(
                path, lambda h: h["record"]["steps"][0].update(estimator="load")
            ),
            "does not have",
        ),
    ],
)
def test_a_damaged_model_gets_a_clear_error(damage, message, path):
    damage(path)
    with pytest.raises(ValueError, match=message):
        du.load(path)
