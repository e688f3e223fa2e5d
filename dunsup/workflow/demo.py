"""The main job, from a file to labels, on data that needs no download."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import chdir

import pandas as pd
from sklearn.datasets import load_wine

from dunsup.workflow.fitting import fit_files
from dunsup.workflow.outputs import Outputs
from dunsup.workflow.recipes import Recipe
from dunsup.workflow.running import Run
from dunsup.workflow.steps import Preparation
from dunsup.workflow.summary import Passage, Table, summarize

_FIT = "dunsup fit kmeans {} --standardize --n-clusters 3 -o model.zarr --write labels.csv"


def demo(run: Run) -> Iterator[Passage]:
    """Cluster wines by their chemistry in a temporary folder, and tell of it along the way."""
    wine = load_wine(as_frame=True)
    wines = wine.data.assign(cultivar=["ABC"[cultivar] for cultivar in wine.target])
    yield (
        f"wines.csv holds {wine.data.shape[1]} chemical measurements of {len(wines)} Italian wines "
        "from three cultivars\n(Forina and others, UCI; scikit-learn ships it). "
        "Can k-means find the cultivars unaided?\n"
    )
    yield f"$ {_FIT.format('wines.csv')}\n"
    with tempfile.TemporaryDirectory(prefix="dunsup-demo-") as folder, chdir(folder):
        wines.to_csv("wines.csv", index=False)
        scaling = Preparation(standardize=True)
        recipe = Recipe.of("kmeans", {"n_clusters": 3}, ["wines.csv"], preparation=scaling)
        fitted = fit_files(recipe, Outputs(model="model.zarr", write="labels.csv"), run)
        labels = pd.read_csv("labels.csv")
    yield from summarize(fitted.file)

    counts = pd.crosstab(labels["label"], labels["cultivar"])
    yield "\nThe cultivar is text, so it was no feature. It went with its row to labels.csv:"
    yield Table(
        ["label", *(f"cultivar {name}" for name in counts.columns)],
        [[str(label), *map(str, row)] for label, row in counts.iterrows()],
    )
    yield f"{counts.max(axis=1).sum()} of {len(labels)} wines are in the cluster of their cultivar."
    yield (
        "\nOn your own CSV, Parquet, Zarr or npy files, of any size:\n\n"
        f"  {_FIT.format('data.csv')}\n"
        "  dunsup show model.zarr --export centres -o centres.csv\n"
        "  dunsup apply model.zarr new.csv -o new_labels.csv\n"
        "  dunsup sweep kmeans data.csv --standardize --vary n-clusters=2:10\n"
        "  dunsup report model.zarr data.csv -o report.html\n"
        "  dunsup fit pca data.csv --standardize --n-components 2 --write components.csv"
    )
