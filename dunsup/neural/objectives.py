"""What training minimises on a batch: under JAX for a step, and under NumPy for held-out rows.

Rows are centred and divided by one number, which leaves their columns a mean variance of 1.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dunsup.neural.network import Affine, Layer, Network, Weights, through

# A variational model's noise has at least this share of the variance.
LEAST_SHARE = 1e-6


class Batch(NamedTuple):
    """Scaled rows in float32. Rows with no weight and columns of zeros fill it to its shape."""

    rows: Any
    weights: Any
    """They add up to 1 in an average batch."""
    noise: Any
    """A standard normal draw for each row and each component, if codes are random."""


class Passage(NamedTuple):
    """A batch after its way through a network."""

    shares: Any
    """Each row's share of the batch's weight."""
    codes: Any
    log_variances: Any
    squares: Any
    """The mean over rows of the squared error."""


class SquaredError(NamedTuple):
    """The squared error, as a share of the variance."""

    def loss(self, passage: Passage, n_columns: Any, units: Any, xp: Any) -> Any:
        return passage.squares / n_columns


class SparseCodes(NamedTuple):
    """Adds the mean over units of ((m - t) / t)², for a mean activation m and the target t.

    Unlike KL(t ‖ m), which has this shape near t, it can be estimated from a batch with no bias.
    """

    target: Any
    strength: Any

    def loss(self, passage: Passage, n_columns: Any, units: Any, xp: Any) -> Any:
        gaps, shares = passage.codes / self.target - 1, passage.shares
        # A row's product with itself is left out: it would punish the codes for varying at all.
        pairs = (shares @ gaps) ** 2 - shares**2 @ gaps**2
        penalty = pairs @ units / units.sum() / xp.maximum(1 - shares @ shares, 0.5)
        return passage.squares / n_columns + self.strength * penalty


class Evidence(NamedTuple):
    """Minus twice the evidence lower bound for each column, but for a constant.

    The noise of the rows is normal, with the variance that makes the bound highest: the mean
    squared error of the batch. So the loss is the logarithm of that, plus the price of the codes.
    """

    beta: Any

    def loss(self, passage: Passage, n_columns: Any, units: Any, xp: Any) -> Any:
        price = passage.shares @ divergence(passage.codes, passage.log_variances, xp)
        return xp.log(passage.squares / n_columns + LEAST_SHARE) + 2 * self.beta * price / n_columns


Criterion: TypeAlias = SquaredError | SparseCodes | Evidence


class Objective(NamedTuple):
    """A criterion and weight decay. Its fields are numbers, which may change with no compiling."""

    criterion: Criterion
    weight_decay: Any
    n_columns: Any
    units: Any
    """1 for each unit of the code, and 0 for those that only fill its width."""

    def loss(
        self, network: Network, weights: Weights, batch: Batch, xp: Any, product: Any = np.matmul
    ) -> Any:
        """The loss of a batch, whatever its total weight. `product` multiplies matrices."""

        def affine(layer: Layer, x: Any) -> Any:
            return product(x, layer.matrix(weights)) + weights[layer.bias]

        passage = self._passage(network, affine, batch, xp)
        size = sum((weights[each.name] ** 2).sum() for each in network.layers if not each.mirrors)
        loss = self.criterion.loss(passage, self.n_columns, self.units, xp)
        return loss + self.weight_decay * size / self.n_columns

    def _passage(self, network: Network, affine: Affine, batch: Batch, xp: Any) -> Passage:
        rows = through(network.below, batch.rows, affine, xp)
        hidden = through(network.encoder[:-1], rows, affine, xp)
        drawn = codes = through(network.encoder[-1:], hidden, affine, xp) * self.units
        log_variances = None
        if network.spread:
            log_variances = affine(network.spread, hidden)
            drawn = codes + xp.exp(log_variances / 2) * batch.noise
        errors = through(network.decoder, drawn, affine, xp) - rows
        shares = batch.weights / batch.weights.sum()
        return Passage(shares, codes, log_variances, shares @ (errors**2).sum(axis=1))


def divergence(means: Any, log_variances: Any, xp: Any) -> Any:
    """For each row, KL(the normal distribution of its code ‖ the standard one)."""
    return (means**2 + xp.exp(log_variances) - 1 - log_variances).sum(axis=1) / 2
