"""--start-from, --fit-rows, and what a model records."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone

import dunsup as du


def making(dunsup, model):
    return json.loads(dunsup(f"show {model} --json").out)["making"]


@pytest.mark.parametrize(
    "method", ["kmeans", "minibatch-kmeans", "gmm", "minibatch-gmm", "bayesian-gmm"]
)
def test_clusters_keep_their_numbers_and_their_moves_are_told(dunsup, people, method):
    count = "--n-clusters" if "kmeans" in method else "--n-components"
    dunsup(f"fit {method} people.csv --exclude w --standardize {count} 3 -o m.zarr --write a.csv")
    before = du.load("m.zarr")
    # Other seeds, rows and columns in another order, and everyone a year older.
    people.assign(age=people["age"] + 1).iloc[::-1, ::-1].to_csv("later.csv", index=False)
    for seed in 1, 2:
        again = f"--random-state {seed} -o {seed}.zarr --write b.csv --overwrite"
        out = dunsup(f"fit {method} later.csv --start-from m.zarr {again}").out
        assert (
            pd.read_csv("b.csv")["label"][::-1].tolist() == pd.read_csv("a.csv")["label"].tolist()
        )
    assert "distance moved" in out
    np.testing.assert_array_equal(du.load("2.zarr")[0].mean_, before[0].mean_)
    moved = making(dunsup, "2.zarr")["moves"]["distances"]
    np.testing.assert_allclose(moved, 1 / before[0].scale_[0], rtol=0.1)


@pytest.mark.parametrize("log", ["", "--log", "--log income"])
def test_a_logarithm_is_recorded_and_kept_only_if_it_was_taken(dunsup, people, log):
    dunsup(f"fit kmeans people.csv --exclude w {log} --n-clusters 3 -o m.zarr --write a.csv")
    assert ("log" in making(dunsup, "m.zarr")["settings"]) == bool(log)
    dunsup("fit kmeans people.csv --start-from m.zarr --write b.csv")
    assert Path("a.csv").read_text() == Path("b.csv").read_text()


@pytest.mark.parametrize("model", [du.PCA(0.99), du.TruncatedSVD(2)], ids=["pca", "svd"])
def test_components_keep_their_numbers_and_signs_when_they_swap_ranks(model):
    noise, turn = np.random.default_rng(0).normal(size=(5000, 3)), np.radians(50)

    def rows(spreads, angle):
        cos, sin = np.cos(angle), np.sin(angle)
        return noise * spreads @ [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]

    earlier = clone(model).fit(rows([4, 2, 0.01], turn - np.radians(10)))
    moves = (later := clone(model)).fit_from(earlier, X := rows([2, 4, 0.01], turn))
    np.testing.assert_allclose(moves.distances, 10, atol=2)
    results = later.transform(X)
    np.testing.assert_allclose(results.var(axis=0), later.explained_variance_, rtol=1e-3)
    np.testing.assert_allclose(later.explained_variance_, [4, 16], rtol=0.1)


@pytest.mark.parametrize(
    "model",
    [
        du.LatentDirichletAllocation(5, max_iter=40),
        du.LatentDirichletAllocation(5, learning_method="batch"),
        du.LatentDirichletAllocation(5, learning_method="online", max_iter=3),
        du.PLSA(5),
    ],
    ids=["gibbs", "batch", "online", "plsa"],
)
def test_topics_keep_their_numbers(model):
    counts = du.make_corpus(800, 200, n_topics=5, random_state=0)[0].compute()
    earlier = clone(model).set_params(random_state=0).fit(counts[:400])
    moves = (later := clone(model).set_params(random_state=1)).fit_from(earlier, counts[400:])
    old, new = (m.components_ / m.components_.sum(axis=1, keepdims=True) for m in (earlier, later))
    distances = abs(old[:, None] - new).sum(axis=2) / 2
    assert distances.argmin(axis=1).tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(moves.distances, distances.diagonal())
    assert moves.distances.min() > 0


def test_a_refit_of_text_keeps_the_vocabulary(dunsup):
    Path("a.txt").write_text("cat dog cat\nbond stock stock\n" * 20)
    Path("b.txt").write_text("stock bond yield\ndog cat dog\n" * 20)
    dunsup("fit plsa a.txt --n-components 2 --max-df 1.0 --text -o a.zarr")
    dunsup("fit plsa b.txt --start-from a.zarr -o b.zarr")
    dunsup("fit plsa b.txt --n-components 2 --max-df 1.0 --text --start-from b.zarr -o c.zarr")
    first, last = (du.load(name)[-1].top_words(2) for name in ("a.zarr", "c.zarr"))
    assert list(map(set, first)) == list(map(set, last))
    assert "yield" not in du.load("c.zarr")[0].vocabulary_


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("kmeans other.csv", "the input lacks age and also has years"),
        ("kmeans three.npy", "fitted on 4 columns, and the input has 3"),
        ("kmeans people.csv --n-clusters 4", "has --n-clusters 3, and this fit asks for 4"),
        ("kmeans people.csv --pca 3", "has --n-components 2, and this fit asks for 3"),
        ("kmeans people.csv --standardize", "by pca, and this fit asks for standardize, then pca"),
        ("gmm people.csv", "is a model of kmeans, and this fit is of gmm"),
    ],
)
def test_a_start_that_differs_is_refused_with_the_difference(
    dunsup, people, contents, line, message
):
    dunsup("fit kmeans people.csv --pca 2 --n-clusters 3 -o m.zarr")
    people.rename(columns={"age": "years"}).to_csv("other.csv", index=False)
    np.save("three.npy", np.eye(3))
    before = contents()
    assert message in dunsup(f"fit {line} --start-from m.zarr -o m.zarr --overwrite", 1).err
    assert contents() == before


@pytest.mark.parametrize("name", ["sorted.csv", "sorted.npz"])
def test_a_fit_on_a_sample_of_a_sorted_file_labels_every_row(dunsup, name):
    truth = np.arange(3000) // 1000
    rows = 20 * np.eye(3)[truth] + np.random.default_rng(0).normal(size=(3000, 3))
    du.write(scipy.sparse.csr_array(rows) if "npz" in name else rows, name)
    dunsup(f"fit kmeans {name} --n-clusters 3 --fit-rows 60 -o m.zarr --write labels.npy")
    assert du.load("m.zarr").cluster_sizes_.tolist() == [20, 20, 20]
    assert len(set(zip(np.load("labels.npy"), truth, strict=True))) == 3
    assert "at least 1" in dunsup(f"fit kmeans {name} --fit-rows 0", 1).err


def test_a_model_records_its_settings_versions_and_inputs(dunsup, people):
    os.utime("people.csv", (0, 86400))
    dunsup("fit pca people.csv --ids user --standardize --fit-rows 100 -o m.zarr")
    record = making(dunsup, "m.zarr")
    assert (
        record["settings"].items()
        >= {"ids": ["user"], "standardize": True, "fit_rows": 100}.items()
    )
    assert record["versions"]["numpy"] == np.__version__
    (input,) = record["inputs"]
    assert (input["name"], input["size"]) == ("people.csv", Path("people.csv").stat().st_size)
    assert input["modified"].startswith("1970-01-02T00:00:00")


@pytest.fixture
def served(people):
    """The host and port of a server that answers every request with people.csv, or a range."""
    content = Path("people.csv").read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            first, _, last = self.headers.get("Range", "=0-").partition("=")[2].partition("-")
            body = content[int(first) : int(last or len(content)) + 1]
            self.send_response(206 if "Range" in self.headers else 200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_url_is_recorded_without_credentials_and_read_again_if_undated(dunsup, served, contents):
    Path("job.toml").write_text(
        'steps = [{method = "pca"}]\noutput.model = "m.zarr"\nreport.output = "r.html"'
    )
    for _ in range(2):
        told = dunsup(f"run job.toml --set files=http://anna:hunter2@{served}/a.csv?sig=hunter2")
        assert "Fitted pca" in told.out
    assert making(dunsup, "m.zarr")["inputs"][0]["name"] == f"http://{served}/a.csv"
    assert not [path for path, data in contents().items() if data and b"hunter2" in data]
