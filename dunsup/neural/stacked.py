"""The stacked autoencoder."""

import math
from dataclasses import dataclass

import numpy as np

from dunsup.estimator.parameters import CountOrZero
from dunsup.neural.base import NeuralModel
from dunsup.neural.network import Weights, weights_of
from dunsup.neural.training import Lesson, Trainer
from dunsup.numerics.streams import branch

# By default a layer alone gets this many steps, but at most this share of those of `max_iter`.
_LAYER_STEPS, _LAYER_SHARE = 500, 0.25


@dataclass(kw_only=True, repr=False, eq=False)
class StackedAutoencoder(NeuralModel):
    """Learn a deep autoencoder one layer at a time, and then tune all layers together.

    Each layer first learns to rebuild what the layers below it make of the rows. Each stage is
    trained as `Autoencoder` is.

    Parameters
    ----------
    n_components : int, optional
        The length of a code. By default a quarter of the columns, from 2 to 32.
    hidden_layer_sizes : int, tuple of int or "auto"
        The widths of the encoder's layers, or 0 for none. The decoder mirrors them. "auto" is two.
    pretrain_iter : int, optional
        The epochs of each layer alone, which max_iter does not count. By default 500 batches.
    {training}

    Attributes
    ----------
    {fitted}

    Examples
    --------
    >>> import dunsup as du
    >>> import numpy as np
    >>> turns = np.linspace(0, 6, 1000)
    >>> helix = np.c_[np.cos(turns), np.sin(turns), turns / 2]
    >>> model = du.StackedAutoencoder(1, random_state=0).fit(helix)
    >>> model.unexplained_variance_ < 0.01
    True
    """

    method = "stacked-autoencoder"

    pretrain_iter: CountOrZero | None = None

    def _usual_layers(self, n_columns: int, n_components: int) -> list[int]:
        (first,) = super()._usual_layers(n_columns, n_components)
        return [first, max(first // 2, 2 * n_components)]

    def _started(self, trainer: Trainer, lesson: Lesson, weights: Weights, seed: int) -> Weights:
        epoch_steps = trainer.rounds.epoch_steps
        n_steps = min(_LAYER_STEPS, math.ceil(_LAYER_SHARE * self.max_iter * epoch_steps))
        if self.pretrain_iter is not None:
            n_steps = self.pretrain_iter * epoch_steps
        trainer = trainer._replace(patience=None)
        for index, layer in enumerate(lesson.network.encoder):
            level = lesson.network.level(index)
            objective = lesson.objective._replace(units=np.ones_like(weights[layer.bias]))
            alone = Lesson(level, objective, lesson.feed, weights_of(level.below, weights))
            end = trainer.train(f"layer {index}", alone, weights, n_steps, branch(seed, index))
            weights = weights | end.best
        return weights
