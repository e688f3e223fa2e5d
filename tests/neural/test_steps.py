import os
import subprocess
import sys

import jax
import numpy as np
import pytest

import dunsup as du
from dunsup.neural import compiling
from dunsup.neural.learner import Learner
from dunsup.neural.network import Layer, Network
from dunsup.neural.objectives import Batch, Evidence, Objective, Passage, SparseCodes, SquaredError
from dunsup.neural.steps import take_steps
from tests.rows import assert_same_bits, blobs

RANDOM = np.random.default_rng(0)
SMALL = {"hidden_layer_sizes": 16, "max_iter": 3, "early_stopping": False, "random_state": 0}


def single(*shape):
    return RANDOM.standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    ("criterion", "network"),
    [
        (SquaredError(), Network.of(2, "silu", "identity", tied=True)),
        (SparseCodes(*np.float32([0.3, 2])), Network.of(2, "relu", "logistic", tied=False)),
        (
            Evidence(np.float32(1.5)),
            Network.of(2, "tanh", "identity", tied=False)._replace(spread=Layer("spread")),
        ),
    ],
)
def test_a_step_follows_the_finite_differences_of_numpys_loss(criterion, network):
    weights = {name: single(*shape) / 2 for name, shape in network.shapes([4, 3, 2]).items()}
    objective = Objective(criterion, np.float32(0.1), np.float32(4), np.ones(2, np.float32))
    batch = Batch(single(6, 4), np.float32([0.1, 0.2, 0.3, 0, 0.3, 0.1]), single(6, 2))
    stacks = [(Batch(*(part[None] for part in batch)), 1)]
    after = take_steps(network, objective, Learner.at(weights), {}, stacks, 0, np.array([0.01]))

    def loss(name, change):
        exact = {key: array.astype(float) for key, array in weights.items()}
        return objective.loss(network, exact | {name: exact[name] + change}, batch, np)

    for name, array in weights.items():
        changes = 1e-6 * np.eye(array.size).reshape(-1, *array.shape)
        slopes = np.reshape([loss(name, c) - loss(name, -c) for c in changes], array.shape) / 2e-6
        np.testing.assert_allclose(after.slopes[name], 0.1 * slopes, atol=1e-5)
        np.testing.assert_allclose(after.weights[name], array - 0.01 * np.sign(slopes), atol=1e-4)


def test_the_penalty_of_small_batches_is_on_average_that_of_all_rows():
    codes = RANDOM.beta(0.2, 1.8, (40_000, 3))
    penalties = [
        SparseCodes(0.05, 1).loss(Passage(np.full(4, 0.25), batch, None, 0), 1, np.ones(3), np)
        for batch in codes.reshape(-1, 4, 3)
    ]
    assert np.mean(penalties) == pytest.approx(
        ((codes.mean(axis=0) / 0.05 - 1) ** 2).mean(), rel=0.1
    )


def test_a_second_run_compiles_nothing_and_a_damaged_cache_is_made_anew(tmp_path, monkeypatch):
    def fit():
        compiling._compiled.cache_clear()
        return du.Autoencoder(2, **SMALL).fit(blobs())

    settings, expected = dict(jax.config.values), fit()
    with monkeypatch.context() as patch:
        patch.delattr(jax, "jit")
        assert_same_bits(fit(), expected)
    (damaged := tmp_path / "code.xla").write_bytes(b"\x80\x04damaged")
    monkeypatch.setattr(compiling, "_path", lambda description: damaged)
    with jax.enable_x64(True), jax.numpy_rank_promotion("raise"):  # A user's own settings.
        assert_same_bits(fit(), expected)
    assert damaged.stat().st_size > 1000
    assert dict(jax.config.values) == settings


WITHOUT_JAX = """
import sys
sys.modules["jax"] = sys.modules["optax"] = None
import numpy as np, dunsup as du
from dunsup.workflow.methods import methods

assert "Adam" in methods()["vae"].options["learning_rate"].help
model, rows = du.load("model.zarr"), np.load("rows.npy")
np.save("errors.npy", model.reconstruction_error(rows))
model.fit(rows)
"""


def test_without_jax_a_saved_model_applies_and_a_fit_says_what_to_install(tmp_path):
    model = du.Autoencoder(2, **SMALL).fit(blobs())
    du.save(model, tmp_path / "model.zarr")
    np.save(tmp_path / "rows.npy", blobs())
    run = subprocess.run([sys.executable, "-c", WITHOUT_JAX], cwd=tmp_path, capture_output=True)
    assert b"needs jax: pip install 'dunsup[neural]'." in run.stderr.splitlines()[-1]
    np.testing.assert_array_equal(
        np.load(tmp_path / "errors.npy"), model.reconstruction_error(blobs())
    )


ON_A_POOL = """
import numpy as np, dunsup as du, dunsup.neural.compiling

dunsup.neural.compiling._path = lambda description: None
rows = np.random.default_rng(0).standard_normal((4096, 400), np.float32)
model = du.Autoencoder(64, hidden_layer_sizes=0, batch_size=2048, max_iter=1, random_state=0)
print(model.fit(rows).components_.tobytes().hex())
"""


def test_the_size_of_jaxs_own_pool_changes_no_bit():
    command = [sys.executable, "-W", "ignore", "-c", ON_A_POOL]
    one, many = (subprocess.check_output(command, env=os.environ | {"PJRT_NPROC": n}) for n in "18")
    assert one and one == many
