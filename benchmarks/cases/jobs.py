"""A whole job on 10M rows of Parquet: standardise, PCA, k-means, and write each row's label."""

import atexit
import contextlib
import io
import shutil
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.data import blobs
from benchmarks.harness import Contest, case
from dunsup.cli import main

ROWS, COLUMNS, COMPONENTS, CLUSTERS, FILES = 10_000_000, 16, 8, 10, 10
FEATURES = [f"x{column}" for column in range(COLUMNS)]


@cache
def folder() -> Path:
    """events/*.parquet as pandas writes them: an id, and float64 blobs in columns of many units."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    (folder / "events").mkdir()
    rows = blobs(ROWS, COLUMNS, CLUSTERS, np.float64)
    rows *= np.logspace(-2, 4, COLUMNS)
    table = pd.DataFrame(rows, columns=FEATURES, copy=False).assign(user=np.arange(ROWS))
    for part, first in enumerate(range(0, ROWS, ROWS // FILES)):
        table[first : first + ROWS // FILES].to_parquet(
            folder / f"events/{part}.parquet", index=False
        )
    return folder


def with_dunsup() -> Path:
    steps = f"--ids user --standardize --pca {COMPONENTS} --n-clusters {CLUSTERS}"
    paths = [str(folder() / "events"), "--write", str(target := folder() / "ours.parquet")]
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(["fit", "kmeans", *paths, *steps.split(), "--overwrite", "--quiet"]) == 0
    return target


def with_scikit_learn() -> Path:
    table = pd.read_parquet(folder() / "events")
    model = make_pipeline(
        StandardScaler(copy=False), PCA(COMPONENTS), KMeans(CLUSTERS, random_state=0, copy_x=False)
    )
    labels = model.fit_predict(table[FEATURES].to_numpy(copy=True))
    table[["user"]].assign(label=labels).to_parquet(target := folder() / "sklearn.parquet")
    return target


def with_dask_ml() -> Path:
    """Each stage is kept in memory, which is several times quicker than reading again."""
    import dask.array as da
    import dask.dataframe as dd
    from dask_ml import cluster, decomposition, preprocessing
    from threadpoolctl import threadpool_limits

    table = dd.read_parquet(folder() / "events").persist()
    with threadpool_limits(1):  # Dask's threads fill the cores.
        rows = table[FEATURES].to_dask_array(lengths=True)
        rows = preprocessing.StandardScaler().fit_transform(rows).persist()
        rows = decomposition.PCA(COMPONENTS, svd_solver="full").fit_transform(rows).persist()
        labels = cluster.KMeans(CLUSTERS, random_state=0).fit(rows).labels_
        users = table["user"].to_dask_array(lengths=True)
        results = dd.from_dask_array(
            da.stack([users, labels], axis=1).rechunk({1: 2}), ["user", "label"]
        )
        results.to_parquet(target := folder() / "dask-ml.parquet", write_index=False)
    return target


@cache
def reduced() -> np.ndarray:
    """Every hundredth row, in the space in which all contenders cluster."""
    rows = pd.read_parquet(folder() / "events", columns=FEATURES).to_numpy()[::100]
    return make_pipeline(StandardScaler(), PCA(COMPONENTS)).fit_transform(rows)


def inertia(path: Path) -> float:
    """The mean squared distance of those rows from their clusters' means, by the written labels."""
    results = pd.read_parquet(path).sort_values("user")
    assert len(results) == ROWS
    rows = pd.DataFrame(reduced())
    means = rows.groupby(results["label"].to_numpy()[::100]).transform("mean")
    return float(((rows - means) ** 2).sum(axis=1).mean())


def against(name, peer) -> Contest:
    folder()
    return Contest({"dunsup": with_dunsup, name: peer}, inertia, tolerance=1e-3)


case("job-10M", partial(against, "pandas + scikit-learn", with_scikit_learn))
case("job-10M-dask-ml", partial(against, "dask-ml", with_dask_ml))
