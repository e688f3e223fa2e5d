"""Steps of Adam on JAX. Arrays come and go as NumPy's."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from dunsup.neural.compiling import compiled
from dunsup.neural.learner import Learner
from dunsup.neural.network import Network, Weights
from dunsup.neural.objectives import Batch, Objective
from dunsup.numerics.arrays import Vector

_ADAM = optax.scale_by_adam(b2=0.99)


def take_steps(
    network: Network,
    objective: Objective,
    learner: Learner,
    finished: Weights,
    stacks: Iterable[tuple[Batch, int]],
    first: int,
    rates: Vector,
) -> Learner:
    """A step for each batch, from step number `first` on. `finished` is the weights below."""
    run, done = None, 0
    for stack, count in stacks:
        sizes = np.resize(rates[done:], len(stack.rows)).astype(np.float32)
        given = learner, finished, objective, stack, sizes, np.int32(first + done), np.int32(count)
        run = run or compiled(_run, network, given)
        # The next stack is filled while this one is worked on, and no more than that.
        jax.block_until_ready(learner)
        learner, done = run(*given), done + count
    return jax.tree.map(np.array, learner)


@jax.custom_vjp
def _product(x: Any, matrix: Any) -> Any:
    return x @ matrix


def _product_back(factors: tuple[Any, Any], slopes: Any) -> tuple[Any, Any]:
    # XLA hands a product whose left side is transposed to a library that splits sums among its
    # threads, and the bits would follow the cores. The barrier makes it a plain product.
    x, matrix = factors
    return slopes @ matrix.T, jax.lax.optimization_barrier(x.T) @ slopes


_product.defvjp(lambda x, matrix: (x @ matrix, (x, matrix)), _product_back)


def _run(
    network: Network,
    learner: Learner,
    finished: Weights,
    objective: Objective,
    stack: Batch,
    rates: Any,
    first: Any,
    count: Any,
) -> Learner:
    def loss(weights: Weights, batch: Batch) -> Any:
        mean = objective.loss(network, finished | weights, batch, jnp, _product)
        return batch.weights.sum() * mean

    def step(index: Any, learner: Learner) -> Learner:
        slopes = jax.grad(loss)(learner.weights, Batch(*(part[index] for part in stack)))
        state = optax.ScaleByAdamState(first + index, learner.slopes, learner.squares)
        directions, state = _ADAM.update(slopes, state)
        changes = optax.tree.scale(-rates[index], directions)
        return Learner(optax.apply_updates(learner.weights, changes), state.mu, state.nu)

    return jax.lax.fori_loop(np.int32(0), count, step, learner)
