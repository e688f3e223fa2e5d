"""Sparse coding and dictionary learning on 100,000 image patches, with 256 atoms."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import sklearn.decomposition
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d

import dunsup as du
from benchmarks.cases.out_of_core import LIMIT, store
from benchmarks.commands import command
from benchmarks.harness import Contest, case, report

N_ATOMS, ALPHA, N_NONZERO = 256, 1.0, 6
L1, L0 = {"transform_alpha": ALPHA}, {"transform_n_nonzero_coefs": N_NONZERO}
# Coordinate descent is several times as quick as its default, least angle regression.
_WHOLE_EPOCH = {"fit_algorithm": "cd", "tol": 0, "max_no_improvement": None}


@cache
def patches() -> np.ndarray:
    """Grey 8 x 8 patches of scikit-learn's two photographs, less their means, at variance 1."""
    cut = partial(extract_patches_2d, patch_size=(8, 8), max_patches=50_000, random_state=0)
    rows = np.concatenate([cut(image.mean(axis=2)) for image in load_sample_images().images])
    rows = np.random.default_rng(0).permutation(rows.reshape(-1, 64))
    rows -= rows.mean(axis=1, keepdims=True)
    return rows / rows.std()


def objective(codes: np.ndarray, atoms: np.ndarray, alpha: float) -> float:
    """For a patch, on average."""
    errors = np.square(patches() - codes @ atoms).sum()
    return (errors / 2 + alpha * np.abs(codes).sum(dtype=np.float64)) / len(codes)


def coding(algorithm: str, rule: dict[str, Any], dtype: type) -> Contest:
    """With the solver and the type that scikit-learn is quickest with."""
    X = patches().astype(dtype)
    learner = du.DictionaryLearning(N_ATOMS, batch_size=512, max_iter=1, random_state=0)
    atoms = learner.fit(X).components_.astype(dtype)
    ours = du.SparseCoder(atoms, transform_algorithm=algorithm, **rule)
    peer = sklearn.decomposition.SparseCoder(atoms, n_jobs=-1, **rule)
    peer.set_params(transform_algorithm=algorithm).transform(X[:100])  # Starts its processes.
    contenders: dict[str, Callable[[], Any]] = {
        "dunsup": partial(ours.transform, X),
        "scikit-learn": partial(peer.transform, X),
    }
    loss = partial(objective, atoms=atoms, alpha=rule.get("transform_alpha", 0))
    return Contest(contenders, loss, tolerance=1e-6)


def learning(penalty: str) -> Contest:
    """One epoch of batches each. All dictionaries are judged by the same exact codes.

    scikit-learn learns with the L1 penalty only, and then codes by matching pursuit.
    """
    X, rule = patches(), L1 if penalty == "l1" else L0
    shared = {"n_components": N_ATOMS, "max_iter": 1, "random_state": 0}
    ours = du.DictionaryLearning(penalty=penalty, batch_size=1024, **shared)
    peer = partial(sklearn.decomposition.MiniBatchDictionaryLearning, **shared, **_WHOLE_EPOCH)
    contenders = {
        "dunsup": partial(ours.fit, X),
        "scikit-learn, 256 a batch": partial(peer(batch_size=256).fit, X),
        "scikit-learn, 1,024, n_jobs": partial(peer(batch_size=1024, n_jobs=-1).fit, X),
    }

    def loss(model: Any) -> float:
        codes = du.SparseCoder(model.components_, penalty=penalty, **rule).transform(X)
        return objective(codes, model.components_, rule.get("transform_alpha", 0))

    return Contest(contenders, loss)


def peak_memory() -> Iterator[str]:
    """Whole commands on the 4 GB store, with codes written as sparse rows."""
    fit = "fit dictionary blobs.zarr --n-components 64 --penalty l0 --max-iter 2 --sparse-output"
    outputs = "-o model.zarr --write codes.zarr --overwrite --quiet"
    for workers in "", "--workers 2":
        yield command(f"{fit} {outputs} --memory-limit {LIMIT} {workers}", store().parent)


case("sparse-coding-l1", partial(coding, "lasso_cd", L1, np.float64))
case("sparse-coding-l0", partial(coding, "omp", L0, np.float32))
case("dictionary-l1", partial(learning, "l1"))
case("dictionary-l0", partial(learning, "l0"))
report("4GB-dictionary", peak_memory)
