"""What the mixtures that take no labels share: their starts, their results and their warnings."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from dunsup.engine import Block, Dataset, Schema, require_memory
from dunsup.engine.inputs import weighted
from dunsup.engine.together import Fit, together
from dunsup.estimator import RowFunction, numbered
from dunsup.estimator.base import Result
from dunsup.estimator.parameters import Count, check_parameters, draw_seed
from dunsup.estimator.refitting import Moves
from dunsup.estimator.results import single, table_of
from dunsup.mixture.covariances import coloured, variances
from dunsup.mixture.density import Scorer
from dunsup.mixture.gaussians import Gaussians
from dunsup.mixture.history import History
from dunsup.mixture.m_step import Mixture, MStep
from dunsup.mixture.starts import Given, Starts
from dunsup.numerics.arrays import Matrix, Vector, require_finite
from dunsup.numerics.moments import require_weight
from dunsup.numerics.streams import branch
from dunsup.preprocessing.covariance import column_moments

# A component has collapsed if its rows add no more than this share to the regularisation.
_COLLAPSED = 1e-6


class MixtureModel(DensityMixin, Gaussians):
    """Gives each row a density, and a probability for each of its Gaussians."""

    n_components: int
    reg_covar: Any
    init_params: str
    random_state: Any

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit the mixture to the rows of `X`. A row of weight 2 counts as two rows."""
        if not (getattr(self, "warm_start", False) and self._is_warm):
            return super().fit(X, y, sample_weight)
        self._go_on(X, sample_weight)
        return self

    @classmethod
    def fit_together(cls, candidates: Sequence[Self], X: Any) -> None:
        """Fit each of the candidates to `X`, with the same result as alone, in shared passes."""
        for candidate in candidates:
            check_parameters(cls.__init__, candidate.get_params(deep=False))
        with table_of(X).cached_floats() as rows:
            together(rows, [Fit(each.fit, each._model_bytes(rows)) for each in candidates])

    def fit_from(self, earlier: MixtureModel, X: Any) -> Moves:
        """Fit to `X` from the mixture of `earlier`, so that component i stays i."""
        check_is_fitted(earlier)
        fitted = {name: value for name, value in vars(earlier).items() if name.endswith("_")}
        self._forget()
        # The earlier bound is of other rows, and says nothing of convergence on these.
        self.__dict__.update(fitted, lower_bound_=-np.inf)
        self._go_on(X, None)
        return Moves.of_centres(fitted["means_"], self.means_)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit the mixture to `X`, and return `predict(X)`."""
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: Any) -> Any:
        """The most probable component of each row of `X`. The result is lazy if `X` is."""
        return self._apply(X, self._label)

    def predict_proba(self, X: Any) -> Any:
        """Each component's probability for each row of `X`. The result is lazy if `X` is."""
        return self._apply(X, self._probabilities)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density of the rows of `X`, in one pass."""
        log_likelihood, weight = self._log_likelihood(X, sample_weight)
        return log_likelihood / weight

    def sample(self, n_samples: Count = 1) -> tuple[Matrix, Vector]:
        """Rows drawn from the mixture, and their components, in ascending order of those."""
        check_is_fitted(self)
        check_parameters(MixtureModel.sample, {"n_samples": n_samples})
        _, means, covariances, _ = self._mixture()
        require_memory(3 * 8 * n_samples * means.shape[1], "The sample", "Draw fewer rows")
        random = np.random.default_rng(branch(draw_seed(self.random_state), "sample"))
        counts = random.multinomial(n_samples, self.weights_)
        rows = [
            mean
            + coloured(
                random.standard_normal((count, len(mean))), covariances[k % len(covariances)]
            )
            for k, (count, mean) in enumerate(zip(counts, means, strict=True))
        ]
        return np.concatenate(rows), np.repeat(np.arange(len(counts)), counts)

    @property
    def cluster_centers_(self) -> Matrix:
        """`means_`, under the name that they have in every model of clusters."""
        return self.means_

    @property
    def _n_gaussians(self) -> int:
        return self.n_components

    @property
    def _is_warm(self) -> bool:
        """Whether a fit goes on from an earlier one."""
        return hasattr(self, "means_")

    def _go_on(self, X: Any, sample_weight: Any) -> None:
        """Fit from the stored mixture."""
        with self._training(X, sample_weight, reset=False) as data:
            self._check_unchanged()
            self._fit(data, X)
            self.n_rows_ = data.n_rows

    @contextmanager
    def _starting(
        self, data: Dataset, lloyd_iterations: int = 100
    ) -> Iterator[tuple[Starts, MStep]]:
        """Check and cache the rows, and give the starts and the M-step of a fit to them."""
        shape = self.n_components, data.n_features
        self._check_size(data)
        given = (getattr(self, f"{part}_init", None) for part in ("weights", "means", "precisions"))
        start = Given.checked(self._form, shape, *given)
        with self._iterating(data, self._mixture() if self._is_warm else None) as (rows, seed):
            moments, _ = column_moments(rows)
            self._check_size(rows)
            starts = Starts(
                rows,
                moments,
                self._form,
                self.n_components,
                self.init_params,
                start,
                seed,
                lloyd_iterations,
            )
            is_known = self._is_warm and self.reg_covar == "auto"
            added = self.reg_covar_ if is_known else starts.regularisation(self.reg_covar)
            yield starts, MStep(self._form, added)

    def _check_size(self, data: Dataset) -> None:
        super()._check_size(data)
        if data.layout.lengths is not None and 0 < data.n_rows < self.n_components:
            raise ValueError(
                f"There are more components than rows: n_samples={data.n_rows} should be >= "
                f"n_components={self.n_components}."
            )

    def _check_unchanged(self) -> None:
        """Refuse to go on from a mixture of another shape."""
        shape = self._form.public_shape(*self.means_.shape)
        if len(self.means_) != self.n_components or self.covariances_.shape != shape:
            raise ValueError(
                "n_components or covariance_type has changed since the last fit, so this one "
                "cannot go on from it. Clone the estimator to start afresh."
            )

    def _store(self, mixture: Mixture, m_step: MStep, history: History, weight: float) -> None:
        self._store_gaussians(mixture, m_step, history)
        self.cluster_sizes_ = weight * mixture.weights

    def _report(self, starts: Starts, *, converged: bool) -> None:
        """Warn of all that the user should know of the stored fit."""
        self.converged_, notes = converged, []
        if (n_groups := starts.n_groups()) < self.n_components:
            notes.append(
                f"Only {n_groups} distinct groups were found, and n_components is "
                f"{self.n_components}. The rows may have no more distinct values than that."
            )
        if len(collapsed := self._collapsed()):
            notes.append(
                f"Components {collapsed.tolist()} have collapsed onto repeated rows or a single "
                "one. Their variances are held at the regularisation, so their densities are huge."
            )
        self._warn([*self._repair_notes(), *notes, *self._convergence_notes()])

    def _collapsed(self) -> Vector:
        floor = self._form.constrained(self.reg_covar_[None])
        flat = (variances(self._mixture().covariances) <= floor * (1 + _COLLAPSED)).all(axis=1)
        return np.flatnonzero(np.broadcast_to(flat, self.n_components))

    def _log_likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """The weighted sum of the rows' log densities, and their weight."""
        rows = weighted(self._matched(X), sample_weight).floats()
        log_likelihood, weight = rows.sum(_log_likelihood, self._density().for_rows(rows.dtype))
        require_weight(weight)
        return log_likelihood, weight

    def _results(self) -> dict[str, Result]:
        return {
            "label": self._label,
            "probabilities": self._probabilities,
            "log_density": self._log_density,
        }

    def _label(self, schema: Schema) -> RowFunction:
        return RowFunction(self._density().for_rows(schema.dtype).labels, single("label", np.int32))

    def _probabilities(self, schema: Schema) -> RowFunction:
        columns = numbered("probability", len(self.means_), schema.dtype)
        return RowFunction(self._density().for_rows(schema.dtype).probabilities, columns)


class LikelihoodModel(MixtureModel):
    """A mixture of greatest likelihood, whose number of components a criterion can choose."""

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion on `X`, in one pass. Lower is better."""
        log_likelihood, weight = self._log_likelihood(X, sample_weight)
        return self._form.n_parameters(*self.means_.shape) * math.log(weight) - 2 * log_likelihood

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """The Akaike information criterion on `X`, in one pass. Lower is better."""
        log_likelihood, _ = self._log_likelihood(X, sample_weight)
        return 2 * self._form.n_parameters(*self.means_.shape) - 2 * log_likelihood


def _log_likelihood(block: Block, scorer: Scorer) -> tuple[float, float]:
    require_finite(block.values)
    weights = block.weights_or_ones()
    return float(weights @ scorer.log_densities(block.values)), float(weights.sum())
