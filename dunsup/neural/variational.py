"""The variational autoencoder."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import polar
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted

from dunsup.engine import Block, Dataset, Schema, require_memory
from dunsup.estimator import RowFunction
from dunsup.estimator.base import Result
from dunsup.estimator.parameters import Count, Positive, Seed, check_parameters, draw_seed
from dunsup.estimator.pictures import Picture
from dunsup.estimator.results import single
from dunsup.neural import pictures
from dunsup.neural.base import NeuralModel
from dunsup.neural.codec import Codec
from dunsup.neural.network import Layer, Network, Weights
from dunsup.neural.objectives import LEAST_SHARE, Evidence, divergence
from dunsup.neural.training import Lesson, Trainer
from dunsup.numerics.arrays import Matrix, Rows, Vector
from dunsup.numerics.streams import uniforms

# A row's expected error is a mean over this many pairs of opposite points of its random code.
_N_PAIRS = 8
# Codes that start as wide as the prior drown what the encoder says, and the decoder ignores them.
_FIRST_LOG_VARIANCE = -3.0
_SPREAD = Layer("spread")


@dataclass(kw_only=True, repr=False, eq=False)
class VariationalAutoencoder(NeuralModel):
    """Learn codes that are standard normal, and a decoder from which new rows can be drawn.

    A row is modelled as a decoded code plus normal noise of one variance, which is learned.
    Training raises the evidence lower bound, as `Autoencoder` lowers its error. `transform` gives
    the mean of a row's code.

    Parameters
    ----------
    n_components : int, optional
        The length of a code. By default a quarter of the columns, from 2 to 32.
    hidden_layer_sizes : int, tuple of int or "auto"
        The widths of the encoder's layers, or 0 for none. The decoder mirrors them. "auto" is one.
    beta : float
        The weight of the codes' divergence from the standard normal. 1 gives the bound itself.
    {training}

    Attributes
    ----------
    noise_variance_ : float
        That of each column about a decoded code.
    lower_bound_ : float
        The mean of `score_samples` on the watched rows.
    {fitted}

    Examples
    --------
    >>> import dunsup as du
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(1000, 3)) * [3, 1, 1]
    >>> model = du.VariationalAutoencoder(1, random_state=0).fit(X)
    >>> model.sample(5000, random_state=0).std(axis=0).round()
    array([3., 1., 1.])
    """

    method = "vae"

    beta: Positive = 1.0

    def sample(
        self, n_samples: Count = 1, random_state: Seed = None, *, noise: bool = True
    ) -> Matrix:
        """Rows drawn from the model, in memory. Without `noise`, they are the decoded codes."""
        check_is_fitted(self)
        given = {"n_samples": n_samples, "random_state": random_state, "noise": noise}
        check_parameters(VariationalAutoencoder.sample, given)
        width = 2 * self.n_features_in_ + self.n_components_
        require_memory(8 * n_samples * width, "The sample", "Draw fewer rows")
        random = np.random.default_rng(draw_seed(random_state))
        rows = self._decoded(random.standard_normal((n_samples, self.n_components_)))
        if noise:
            rows += random.normal(0, np.sqrt(self.noise_variance_), rows.shape)
        return rows

    def score_samples(self, X: Any) -> Any:
        """The evidence lower bound on each row's log density. The result is lazy if `X` is."""
        return self._apply(X, self._lower_bound)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return self._mean_of(X, "lower_bound")

    def pictures(self, data: Dataset, sample: Rows) -> Iterator[Picture]:
        """What a report shows of the fit."""
        yield from super().pictures(data, sample)
        caption = "Images that the model makes up, by decoding random codes."
        drawn = self.sample(pictures.N_IMAGES, 0, noise=False)
        yield from pictures.gallery("New rows", drawn, [""] * len(drawn), self.grid, caption)

    def _network(self) -> Network:
        return super()._network()._replace(spread=_SPREAD)

    def _criterion(self) -> Evidence:
        return Evidence(np.float32(self.beta))

    def _started(self, trainer: Trainer, lesson: Lesson, weights: Weights, seed: int) -> Weights:
        return weights | {_SPREAD.bias: _FIRST_LOG_VARIANCE * lesson.objective.units}

    def _describe(self, watched: Block, codec: Codec) -> None:
        super()._describe(watched, codec)
        mean = partial(np.average, weights=watched.weights_or_ones())
        expected = codec.tiled(partial(_expected_errors, _points(self.n_components_)))
        variance = mean(expected(watched.values)) / self.n_features_in_
        self.noise_variance_ = float(variance + LEAST_SHARE * self.scale_**2)
        self.lower_bound_ = float(mean(codec.tiled(self._bounds())(watched.values)))

    def _results(self) -> dict[str, Result]:
        return super()._results() | {"lower_bound": self._lower_bound}

    def _lower_bound(self, schema: Schema) -> RowFunction:
        bounds = self._codec(schema).tiled(self._bounds())
        return RowFunction(bounds, single("lower_bound", schema.dtype))

    def _bounds(self) -> Any:
        return partial(_lower_bounds, _points(self.n_components_), self.noise_variance_)


def _points(n_components: int) -> Matrix:
    """Points that stand for standard normal draws, so that a row's bound is the same each time.

    They have mean 0 and variance 1, and are as uncorrelated as so few can be.
    """
    draws = ndtri(uniforms(0, 0, _N_PAIRS * n_components)).reshape(_N_PAIRS, n_components)
    points = polar(draws)[0]
    return np.r_[points, -points] / np.sqrt((points**2).mean(axis=0))


def _expected_errors(points: Matrix, codec: Codec, rows: Rows) -> Vector:
    means, deviations = codec.encode(rows), np.exp(codec.log_variances(rows) / 2)
    errors = (codec.squared_errors(rows, means + deviations * point) for point in points)
    return sum(errors, np.zeros(len(means))) / len(points)


def _lower_bounds(points: Matrix, variance: float, codec: Codec, rows: Rows) -> Vector:
    price = divergence(codec.encode(rows), codec.log_variances(rows), np)
    misfit = _expected_errors(points, codec, rows) / variance
    return -(misfit + rows.shape[1] * np.log(2 * np.pi * variance)) / 2 - price
