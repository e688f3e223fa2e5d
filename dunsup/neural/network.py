"""The network, written once: JAX differentiates it, and NumPy applies a fitted one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dunsup.numerics.arrays import Array

Weights: TypeAlias = dict[str, Array]
"""Matrices of shape (inputs, outputs) and their biases, by the names that layers give them."""
Shapes: TypeAlias = dict[str, tuple[int, ...]]
Affine: TypeAlias = Callable[["Layer", Any], Any]
"""Gives what a layer makes of some rows before its activation."""


def _logistic(x: Any, xp: Any) -> Any:
    return 0.5 + 0.5 * xp.tanh(0.5 * x)


# All but the logistic function keep 0 at 0, so a unit with no weights neither acts nor learns.
_ACTIVATIONS = {
    "identity": lambda x, xp: x,
    "relu": lambda x, xp: xp.where(x > 0, x, 0),
    "silu": lambda x, xp: x * _logistic(x, xp),
    "tanh": lambda x, xp: xp.tanh(x),
    "logistic": _logistic,
}


class Layer(NamedTuple):
    """`activation(x @ matrix + bias)`."""

    name: str
    activation: str = "identity"
    mirrors: str | None = None
    """The layer whose transposed matrix it uses, if it has none of its own."""

    @property
    def bias(self) -> str:
        return f"{self.name}_bias"

    def matrix(self, weights: Mapping[str, Any]) -> Any:
        return weights[self.mirrors].T if self.mirrors else weights[self.name]


class Network(NamedTuple):
    """Which layers an autoencoder has. Their weights are kept apart."""

    encoder: tuple[Layer, ...]
    decoder: tuple[Layer, ...]
    spread: Layer | None = None
    """Stands beside the encoder's last layer, and gives the log-variance of a random code."""
    below: tuple[Layer, ...] = ()
    """Finished layers. What they make of the rows is what this autoencoder reconstructs."""

    @classmethod
    def of(cls, depth: int, activation: str, code_activation: str, *, tied: bool) -> Network:
        """An encoder of `depth` layers, and a decoder whose layer i undoes the encoder's."""
        encoder = [
            Layer(f"encoder_{i}", activation if i < depth - 1 else code_activation)
            for i in range(depth)
        ]
        decoder = [
            Layer(f"decoder_{i}", activation if i else "identity", layer.name if tied else None)
            for i, layer in enumerate(encoder)
        ]
        return cls(tuple(encoder), tuple(reversed(decoder)))

    def level(self, index: int) -> Network:
        """The shallow autoencoder of one layer and its inverse."""
        return Network(
            (self.encoder[index],), (self.decoder[-1 - index],), None, self.encoder[:index]
        )

    @property
    def layers(self) -> tuple[Layer, ...]:
        """Those that learn."""
        return (*self.encoder, *self.decoder, *filter(None, [self.spread]))

    def shapes(self, widths: Sequence[int]) -> Shapes:
        """The shapes of the weights, for these widths from the input to the code."""
        sides = list(pairwise(widths))
        sides = [*sides, *(side[::-1] for side in reversed(sides)), sides[-1]]
        shapes: Shapes = {}
        for layer, side in zip(self.layers, sides, strict=False):
            shapes |= {layer.bias: side[1:]} | ({} if layer.mirrors else {layer.name: side})
        return shapes

    def random_weights(self, widths: Sequence[int], seed: int) -> Weights:
        """Glorot's start, with no biases and with codes whose spread is the same for all rows."""
        random = np.random.default_rng(seed)
        weights = {name: np.zeros(shape, np.float32) for name, shape in self.shapes(widths).items()}
        for layer in self.encoder + self.decoder:
            if not layer.mirrors:
                matrix = weights[layer.name]
                matrix[:] = random.uniform(-1, 1, matrix.shape) * np.sqrt(6 / sum(matrix.shape))
        return weights


def weights_of(layers: Sequence[Layer], weights: Weights) -> Weights:
    """Those of the weights that belong to these layers."""
    names = {name for layer in layers for name in (layer.name, layer.bias)}
    return {name: array for name, array in weights.items() if name in names}


def through(layers: Sequence[Layer], x: Any, affine: Affine, xp: Any = np) -> Any:
    """What these layers make of the rows `x`. `xp` is NumPy, or JAX's namesake of it."""
    for layer in layers:
        x = _ACTIVATIONS[layer.activation](affine(layer, x), xp)
    return x
