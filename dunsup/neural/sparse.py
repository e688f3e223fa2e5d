"""The sparse autoencoder."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from dunsup.engine import Block
from dunsup.estimator.parameters import NonNegative, Share
from dunsup.neural.base import NeuralModel
from dunsup.neural.codec import Codec
from dunsup.neural.network import Weights
from dunsup.neural.objectives import SparseCodes
from dunsup.neural.training import Lesson, Trainer


@dataclass(kw_only=True, repr=False, eq=False)
class SparseAutoencoder(NeuralModel):
    """Learn many features, of which each row switches on only a few.

    A code's units lie between 0 and 1, and a penalty draws each one's mean to a small target, so
    there may be more of them than columns. It is trained as `Autoencoder` is.

    Parameters
    ----------
    n_components : int, optional
        The length of a code. By default twice the columns, up to 256.
    hidden_layer_sizes : int, tuple of int or "auto"
        The widths of the encoder's layers, which the decoder mirrors. 0 and "auto" are none.
    target_activation : float
        The mean over rows that each unit should have.
    sparsity_weight : float
        What a unit's squared relative miss of the target costs, beside the unexplained variance.
    {training}

    Attributes
    ----------
    mean_activations_ : array of shape (n_components,)
        Each unit's mean on the watched rows.
    {fitted}

    Examples
    --------
    >>> import dunsup as du
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> model = du.SparseAutoencoder(12, target_activation=0.1, random_state=0).fit(X)
    >>> round(float(model.transform(X).mean()), 1)
    0.1
    """

    method = "sparse-autoencoder"
    _code_activation = "logistic"

    target_activation: Share = 0.05
    sparsity_weight: NonNegative = 1.0
    # With none, all units could stay near the target, and a large decoder would read their ripples.
    weight_decay: NonNegative = 0.003

    def _usual_code(self, n_columns: int) -> int:
        return min(2 * n_columns, 256)

    def _usual_layers(self, n_columns: int, n_components: int) -> list[int]:
        return []

    def _criterion(self) -> SparseCodes:
        return SparseCodes(np.float32(self.target_activation), np.float32(self.sparsity_weight))

    def _started(self, trainer: Trainer, lesson: Lesson, weights: Weights, seed: int) -> Weights:
        bias = np.float32(logit(self.target_activation)) * lesson.objective.units
        return weights | {lesson.network.encoder[-1].bias: bias}

    def _describe(self, watched: Block, codec: Codec) -> None:
        super()._describe(watched, codec)
        codes = codec.tiled(Codec.encode)(watched.values)
        self.mean_activations_ = np.average(codes, 0, watched.weights_or_ones())
