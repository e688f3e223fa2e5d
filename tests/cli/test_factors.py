import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dunsup as du

THEMES = [["cat", "dog", "leash"], ["bond", "stock", "yield"]]


@pytest.fixture
def images(dunsup):
    """images.npy: sums of three stripes."""
    strengths = np.random.default_rng(0).gamma(0.5, size=(200, 3))
    np.save("images.npy", np.repeat(strengths, 12, axis=1).reshape(-1, 6, 6))


def test_nmf_of_documents_is_shown_as_topics(dunsup):
    random = np.random.default_rng(0)
    posts = [{"body": " ".join(random.choice(THEMES[i % 2], 8))} for i in range(60)]
    Path("posts.jsonl").write_text("\n".join(map(json.dumps, posts)))
    out = dunsup("fit nmf posts.jsonl --text body --n-components 2 -o model.zarr").out
    assert "count, then tfidf, then nmf" in out
    assert "topic" in out
    dunsup("show model.zarr --export topics --words 3 -o topics.csv")
    assert sorted(pd.read_csv("topics.csv").groupby("topic").word.agg(sorted)) == sorted(THEMES)
    dunsup("report model.zarr posts.jsonl -o report.html")
    assert "leading words" in Path("report.html").read_text()


@pytest.mark.usefixtures("images")
def test_nmf_of_images_is_applied_drawn_swept_and_fitted_again(dunsup):
    assert "topic" not in dunsup("fit nmf images.npy --n-components 3 -o model.zarr").out
    dunsup("apply model.zarr images.npy --with reconstruction_error -o codes.csv")
    codes = pd.read_csv("codes.csv")
    assert codes.pop("reconstruction_error").max() < 1e-4
    np.testing.assert_allclose(codes, du.load("model.zarr").transform(np.load("images.npy")))
    dunsup("report model.zarr images.npy -o report.html")
    page = Path("report.html").read_text()
    assert "share of the total" in page
    assert "Convergence" in page
    assert "n_components = 3" in dunsup("sweep nmf images.npy --vary n-components=1:6").out
    assert "degrees turned" in dunsup("fit nmf images.npy --start-from model.zarr -o new.zarr").out


@pytest.mark.usefixtures("images")
def test_kernel_pca_is_reported_and_swept(dunsup):
    out = dunsup("fit kernel-pca images.npy --exact false --n-landmarks 30 -o model.zarr").out
    assert "not exact" in out
    dunsup("report model.zarr images.npy -o report.html")
    assert "Variance explained" in Path("report.html").read_text()
    assert "explained_variance" in dunsup("sweep kernel-pca images.npy --vary n-components=1:4").out
