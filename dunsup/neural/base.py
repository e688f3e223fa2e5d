"""What the four autoencoders share: the fit, and the maps to codes and back."""

import copy
import numbers
from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dunsup.engine import Block, Dataset, Schema
from dunsup.estimator import RowFunction, Transformer, numbered
from dunsup.estimator.base import NumberedOutputs, Result
from dunsup.estimator.caller import warn_unconverged
from dunsup.estimator.pictures import Picture
from dunsup.estimator.refitting import Moves
from dunsup.estimator.results import single
from dunsup.neural import pictures
from dunsup.neural.codec import Codec
from dunsup.neural.feeding import Feed, filled
from dunsup.neural.network import Network, Shapes, Weights
from dunsup.neural.objectives import Criterion, Objective, SquaredError
from dunsup.neural.parameters import USUAL_BATCH, Parameters
from dunsup.neural.preparing import plan_rounds, shard_bytes, watched_rows
from dunsup.neural.training import Lesson, Trainer, require_jax
from dunsup.numerics.arrays import Matrix, Rows, Vector, dense
from dunsup.numerics.moments import require_weight
from dunsup.numerics.streams import branch
from dunsup.preprocessing.covariance import column_moments

# A component is measured over at least this step of its code, even if the code never varies.
_LEAST_STEP = 1e-3
_FEW_ROWS = 64
# Adam moves all of a unit's weights at once, so the best rate falls with the root of their number.
_RATE_OF_ONE, _HIGHEST_RATE = 0.12, 0.01


class NeuralModel(Parameters, NumberedOutputs, Transformer):
    """An encoder and a decoder, trained together. A subclass may change the loss or the start."""

    _code_activation = "identity"

    n_components_: int
    hidden_layer_sizes_: Vector
    weights_: Weights
    mean_: Vector
    scale_: float
    components_: Matrix
    component_shares_: Vector
    unexplained_variance_: float
    history_: Vector
    n_iter_: int
    n_steps_: int
    n_shards_: int

    def inverse_transform(self, X: Any) -> Any:
        """The rows that these codes are decoded to. The result is lazy if `X` is."""
        check_is_fitted(self)
        return self._apply_to_results(X, self.n_components_, self._inverse)

    def reconstruction_error(self, X: Any) -> Any:
        """Each row's squared distance from `inverse_transform(transform(X))`, lazy if `X` is."""
        return self._apply(X, self._reconstruction_error)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the mean of `reconstruction_error`, so that higher is better."""
        return -self._mean_of(X, "reconstruction_error")

    def fit_from(self, earlier: Self, X: Any) -> Moves:
        """Fit to `X` from the weights and the scaling of `earlier`, so that codes stay alike."""
        earlier = copy.copy(earlier)  # It may be this model.
        self._fit_by(lambda data: self._fit(data, X, earlier), X)
        shifts = np.linalg.norm(self.components_ - earlier.components_, axis=1)
        return Moves("component", "distance moved", shifts)

    def pictures(self, data: Dataset, sample: Rows) -> Iterator[Picture]:
        """What a report shows of the fit."""
        yield from pictures.history(self.history_)
        yield pictures.errors(self.reconstruction_error(sample))
        count = min(pictures.N_IMAGES // 2, sample.shape[0])
        rows = dense(sample[np.linspace(0, sample.shape[0] - 1, count, dtype=int)])
        yield from pictures.pairs(
            rows, self._decoded(self._apply(rows, self._transformation)), self.grid
        )

    def _fit(self, data: Dataset, X: Any, earlier: Self | None = None) -> None:
        require_jax()
        widths = self._widths(data.n_features)
        self.hidden_layer_sizes_, self.n_components_ = np.array(widths[1:-1], int), widths[-1]
        network = self._network()
        shapes = network.shapes(widths)
        if earlier is not None:
            self._require_alike(earlier, shapes)
        with self._iterating(data, earlier and sorted(earlier.weights_.items())) as (data, seed):
            weight = self._learn_scaling(data, earlier)
            feed = self._feed(data.n_rows, weight, network)
            trainer = self._trainer(data, weight, feed, shapes, seed)
            start = earlier.weights_ if earlier else network.random_weights(widths, seed)
            weights = {name: filled(array) for name, array in start.items()}
            lesson = Lesson(network, self._objective(), feed, {})
            if earlier is None:
                weights = self._started(trainer, lesson, weights, seed)
            max_steps = self.max_iter * trainer.rounds.epoch_steps
            end = trainer.train("training", lesson, weights, max_steps, seed)

        rounds, watched = trainer.rounds, trainer.watched
        self.weights_ = {
            name: end.best[name][tuple(map(slice, array.shape))].copy()
            for name, array in start.items()
        }
        self.history_, self.n_steps_, self.n_shards_ = end.losses[1:], end.n_steps, rounds.n_shards
        self.n_iter_ = -(-end.n_steps // rounds.epoch_steps)
        self._describe(watched, self._codec(data.schema._replace(dtype=watched.values.dtype)))
        if self.early_stopping and not trainer.has_levelled(end.losses):
            warn_unconverged("The network", self.max_iter)

    def _widths(self, n_columns: int) -> list[int]:
        """Those of the input, the encoder's hidden layers and the code."""
        n_components = self.n_components or self._usual_code(n_columns)
        sizes: Any = self.hidden_layer_sizes
        if isinstance(sizes, str):
            sizes = self._usual_layers(n_columns, n_components)
        layers = list(filter(None, [sizes])) if isinstance(sizes, numbers.Integral) else sizes
        if not all(isinstance(size, numbers.Integral) and int(size) >= 1 for size in layers):
            raise ValueError(f"hidden_layer_sizes must be integers of at least 1, not {sizes!r}.")
        return [n_columns, *map(int, layers), int(n_components)]

    def _usual_code(self, n_columns: int) -> int:
        return min(n_columns, int(np.clip(n_columns // 4, 2, 32)))

    def _usual_layers(self, n_columns: int, n_components: int) -> list[int]:
        return [max(int(np.clip(4 * n_columns, 64, 256)), 2 * n_components)]

    def _feed(self, n_rows: int, weight: float, network: Network) -> Feed:
        # Small inputs keep the usual size, and so share their compiled code.
        size = min(self.batch_size, max(USUAL_BATCH, n_rows))
        n_draws = self.n_components_ if network.spread else 0
        return Feed(self.mean_, self.scale_, size, weight / n_rows * size, n_draws)

    def _trainer(
        self, data: Dataset, weight: float, feed: Feed, shapes: Shapes, seed: int
    ) -> Trainer:
        share = self.validation_fraction if self.early_stopping else 0
        patience = self.n_iter_no_change if self.early_stopping else None
        watched, held_out = watched_rows(data, share, weight, branch(seed, "watched"))
        rounds = plan_rounds(data, held_out, feed.batch_size, shapes, self.n_shards)
        nbytes = shard_bytes(data, rounds, feed, shapes)
        rate = self.learning_rate
        if isinstance(rate, str):
            rate = min(_HIGHEST_RATE, _RATE_OF_ONE / max(map(max, shapes.values())) ** 0.5)
        return Trainer(data, watched, rounds, nbytes, rate, patience, self.tol)

    def _network(self) -> Network:
        depth = len(self.hidden_layer_sizes_) + 1
        return Network.of(depth, self.activation, self._code_activation, tied=self.tied_weights)

    def _criterion(self) -> Criterion:
        return SquaredError()

    def _objective(self) -> Objective:
        units = filled(np.ones(self.n_components_, np.float32))
        decay, n_columns = np.float32(self.weight_decay), np.float32(self.n_features_in_)
        return Objective(self._criterion(), decay, n_columns, units)

    def _started(self, trainer: Trainer, lesson: Lesson, weights: Weights, seed: int) -> Weights:
        """What becomes of random weights before all layers are trained together."""
        return weights

    def _learn_scaling(self, data: Dataset, earlier: Self | None) -> float:
        """Set `mean_` and `scale_` in one pass, and return the weight of all rows."""
        moments, _ = column_moments(data)
        require_weight(moments.weight)
        self.mean_, self.scale_ = moments.mean, float(np.sqrt(moments.variance.mean())) or 1.0
        if earlier is not None:
            self.mean_, self.scale_ = earlier.mean_, earlier.scale_
        return moments.weight

    def _require_alike(self, earlier: Self, shapes: Shapes) -> None:
        had = {name: array.shape for name, array in earlier.weights_.items()}
        if had != shapes or earlier.activation != self.activation:
            raise ValueError(
                "A fit that starts from a model cannot change its columns, n_components, "
                "hidden_layer_sizes, activation or tied_weights."
            )

    def _describe(self, watched: Block, codec: Codec) -> None:
        """Set the attributes that are measured on the watched rows."""
        mean = partial(np.average, axis=0, weights=watched.weights_or_ones())
        error = mean(codec.tiled(Codec.squared_errors)(watched.values))
        self.unexplained_variance_ = float(error / self.scale_**2 / self.n_features_in_)
        codes = codec.tiled(Codec.encode)(watched.values)
        self._refuse_dead_units(codes)
        centre = mean(codes)
        steps = np.maximum(np.sqrt(mean((codes - centre) ** 2)), _LEAST_STEP)
        changes = self._decoded(centre + np.diag(steps)) - self._decoded(centre - np.diag(steps))
        self.components_ = changes / (2 * steps[:, None])
        sizes = np.square(changes / self.scale_).sum(axis=1)
        self.component_shares_ = sizes / (sizes.sum() or 1)

    def _refuse_dead_units(self, codes: Matrix) -> None:
        """Steps that are too long can switch off a whole layer for good, with a finite loss."""
        rebuilt = self._decoded(codes[:: 1 + len(codes) // _FEW_ROWS])
        if self.unexplained_variance_ > 0.5 and (rebuilt == rebuilt[0]).all():
            raise ValueError(
                "Training diverged: the network's units have died, and it rebuilds all rows alike. "
                "Lower learning_rate or weight_decay."
            )

    def _decoded(self, codes: Matrix) -> Matrix:
        return self._codec(Schema((), np.dtype(np.float64))).tiled(Codec.decode)(codes)

    def _mean_of(self, X: Any, result: str) -> float:
        data, results = self.row_results(self._matched(X))
        return results[result].mean(data)

    def _codec(self, schema: Schema) -> Codec:
        network = self._network()
        return Codec.of(
            network, self.weights_, self.mean_, self.scale_, schema.dtype, schema.sparse
        )

    def _results(self) -> dict[str, Result]:
        return super()._results() | {"reconstruction_error": self._reconstruction_error}

    def _transformation(self, schema: Schema) -> RowFunction:
        encode = self._codec(schema).tiled(Codec.encode)
        return RowFunction(encode, numbered("component", self.n_components_, schema.dtype))

    def _inverse(self, schema: Schema) -> RowFunction:
        decode = self._codec(schema).tiled(Codec.decode)
        return RowFunction(decode, self._feature_schema(schema.dtype))

    def _reconstruction_error(self, schema: Schema) -> RowFunction:
        errors = self._codec(schema).tiled(Codec.squared_errors)
        return RowFunction(errors, single("reconstruction_error", schema.dtype))

    @property
    def _n_features_out(self) -> int:
        return self.n_components_
