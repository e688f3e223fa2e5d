"""What the mixture estimators share: a model that is a weighted set of Gaussians."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from dunsup.engine import Block, Dataset, Schema, require_memory
from dunsup.engine.inputs import weighted
from dunsup.engine.together import Fit, together
from dunsup.estimator import Estimator, RowFunction, numbered
from dunsup.estimator.base import Result
from dunsup.estimator.caller import users_level
from dunsup.estimator.parameters import Count, check_parameters, draw_seed
from dunsup.estimator.pictures import Axis, Picture, convergence
from dunsup.estimator.refitting import Moves
from dunsup.estimator.results import single, table_of
from dunsup.mixture.covariances import Form, coloured, inverses, variances
from dunsup.mixture.density import Density, Scorer
from dunsup.mixture.history import History
from dunsup.mixture.m_step import Mixture, MStep
from dunsup.mixture.starts import Given, Starts
from dunsup.numerics.arrays import Array, Matrix, Rows, Vector, require_finite
from dunsup.numerics.moments import require_weight
from dunsup.numerics.streams import branch
from dunsup.preprocessing.covariance import column_moments

# Covariances and factors as they were, are and will be, the kernel's layout, sums and their merges.
_COPIES_OF_COVARIANCES = 16
# A component has collapsed if its rows add no more than this share to the regularisation.
_COLLAPSED = 1e-6


class MixtureModel(DensityMixin, Estimator):
    """Gives each row a density, and a probability for each of its Gaussians."""

    n_components: int
    covariance_type: str
    reg_covar: Any
    max_iter: int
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

    def score_samples(self, X: Any) -> Any:
        """The log density at each row of `X`, which is low for outliers. Lazy if `X` is."""
        return self._apply(X, self._log_density)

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

    def pictures(self, data: Dataset, sample: Rows) -> Iterator[Picture]:
        """What a report shows of the fit."""
        if len(self.lower_bounds_) > 1:
            caption = "How well the mixture fits after each step. The fit ends when it levels off."
            yield convergence(self.lower_bounds_, Axis("bound on the log-likelihood"), caption)

    @property
    def precisions_(self) -> Array:
        """The inverses of `covariances_`."""
        return self._form.public(inverses(self._mixture().factors))

    @property
    def cluster_centers_(self) -> Matrix:
        """`means_`, under the name that they have in every model of clusters."""
        return self.means_

    @property
    def _form(self) -> Form:
        return Form(self.covariance_type)

    @property
    def _is_warm(self) -> bool:
        """Whether a fit goes on from an earlier one."""
        return hasattr(self, "means_")

    def _matched(self, X: Any, *, reset: bool = False, for_results: bool = False) -> Dataset:
        data = super()._matched(X, reset=reset, for_results=for_results)
        if data.schema.sparse:
            raise ValueError(
                "A Gaussian mixture needs dense rows, and these are sparse. Reduce them with PCA "
                "or TruncatedSVD first (--pca on the command line), or make them dense."
            )
        return data

    def _go_on(self, X: Any, sample_weight: Any) -> None:
        """Fit from the stored mixture."""
        with self._training(X, sample_weight, reset=False) as data:
            self._check_unchanged()
            self._fit(data, X)
            self.n_rows_ = data.n_rows

    def _mixture(self) -> Mixture:
        spreads = self.covariances_, self.precisions_cholesky_
        n_columns = self.means_.shape[1]
        return Mixture(
            self.weights_, self.means_, *(self._form.internal(s, n_columns) for s in spreads)
        )

    def _density(self) -> Density:
        return self._mixture().density()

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

    def _model_bytes(self, data: Dataset) -> int:
        n_values = math.prod(self._form.shape(self.n_components, data.n_features))
        return _COPIES_OF_COVARIANCES * 8 * (n_values + self.n_components * data.n_features)

    def _check_size(self, data: Dataset) -> None:
        """Refuse what is known not to work before a row is read."""
        cheaper = (
            'Use covariance_type="diag" (--covariance-type diag), r'
            if self._form.is_matrix
            else "R"
        )
        require_memory(
            self._model_bytes(data),
            f"A mixture of {self.n_components:,} components with {self.covariance_type} "
            f"covariances of {data.n_features:,} columns",
            f"{cheaper}educe the columns with --pca, ask for fewer components",
        )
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
        self.weights_, self.means_ = mixture.weights, mixture.means
        self.covariances_, self.precisions_cholesky_ = map(self._form.public, mixture[2:])
        self.cluster_sizes_, self.reg_covar_ = weight * mixture.weights, m_step.added
        self.lower_bounds_, self.repairs_, self.lower_bound_ = history[:3]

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
        if not converged and self.max_iter:
            notes.append(
                f"The fit did not converge within max_iter={self.max_iter}. Raise max_iter or tol."
            )
        self._warn([*self._repair_notes(), *notes])

    def _repair_notes(self) -> list[str]:
        note = (
            f"Components were repaired in {len(self.repairs_)} iterations (see repairs_): one that "
            "lost all its weight took half of another, or one that collapsed was widened."
        )
        return [note] if len(self.repairs_) else []

    def _warn(self, notes: list[str]) -> None:
        for note in notes:
            warnings.warn(note, ConvergenceWarning, stacklevel=users_level())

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

    def _log_density(self, schema: Schema) -> RowFunction:
        scorer = self._density().for_rows(schema.dtype)
        return RowFunction(scorer.log_densities, single("log_density", schema.dtype))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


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
