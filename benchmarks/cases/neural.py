"""Autoencoders on Fashion-MNIST. The loss is the test images' squared error."""

import time
import warnings
from functools import cache

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

import dunsup as du
from benchmarks.cases.out_of_core import store
from benchmarks.commands import command
from benchmarks.data import fashion_mnist
from benchmarks.harness import Contest, case, report

# Of batches of 200 to 1,000 rows and rates of 0.001 to 0.004, these got furthest in such a time.
PEER = {"batch_size": 200, "learning_rate_init": 0.002, "max_iter": 5}


@cache
def images():
    """The 60,000 training and the 10,000 test images, from 0 to 1 less the training mean."""
    pixels = fashion_mnist() / 255
    return np.split(pixels - pixels[:60_000].mean(axis=0), [60_000])


def error_of(model):
    _, test = images()
    if isinstance(model, MLPRegressor):
        return float(np.mean((model.predict(test) - test) ** 2))
    return float(np.mean((model.inverse_transform(model.transform(test)) - test) ** 2))


def same_error():
    """Both train 784-256-32-256-784. Ours gets the fewest epochs that reach the peer's error."""
    train, _ = images()

    def quietly(model, *targets):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model.fit(train, *targets)

    ours = du.Autoencoder(32, max_iter=1, random_state=0)
    peer = MLPRegressor(hidden_layer_sizes=(256, 32, 256), random_state=0, **PEER)
    goal = error_of(quietly(peer, train))
    while error_of(quietly(ours)) > goal and ours.max_iter < 10 * peer.max_iter:
        ours.max_iter += 1
    contenders = {"dunsup": lambda: quietly(ours), "scikit-learn": lambda: quietly(peer, train)}
    return Contest(contenders, error_of)


def with_defaults(model):
    train, test = images()
    start = time.perf_counter()
    model.fit(train)
    yield f"{model.n_iter_} epochs on {model.n_shards_} shards: {time.perf_counter() - start:.1f} s"
    yield f"test error {error_of(model):.5f}"
    if isinstance(model, du.SparseAutoencoder):
        means = model.transform(test).mean(axis=0)
        yield f"mean activations {means.min():.3f} to {means.max():.3f}, target 0.05"
    else:
        yield f"PCA's test error {error_of(du.PCA(32).fit(train)):.5f}"


def peak_memory():
    for workers in "", "--workers 2":
        options = f"-o model.zarr --overwrite --quiet --memory-limit 2GB {workers}"
        yield command(f"fit autoencoder blobs.zarr {options}", store().parent)


case("autoencoder-fashion", same_error)
report("autoencoder-stacked", lambda: with_defaults(du.StackedAutoencoder(32, random_state=0)))
report("autoencoder-sparse", lambda: with_defaults(du.SparseAutoencoder(random_state=0)))
report("4GB-autoencoder", peak_memory)
