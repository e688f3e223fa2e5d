"""Non-negative matrix factorization."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from dunsup.decomposition.base import check_count
from dunsup.decomposition.nmf.descent import Loss, descend
from dunsup.decomposition.nmf.divergence import Divergence, Mixer, as_sparse
from dunsup.decomposition.nmf.errors import Errors
from dunsup.decomposition.nmf.problem import Penalty, Problem, checked_moments
from dunsup.decomposition.nmf.squares import Coder, Squares
from dunsup.decomposition.nmf.starts import Init, first_parts
from dunsup.decomposition.words import LeadingWords
from dunsup.engine import Dataset, Schema, require_memory
from dunsup.engine.checkpoint import require_shared_directory
from dunsup.engine.held import Held, Pieces
from dunsup.engine.joining import in_blocks_of
from dunsup.engine.progress import listening
from dunsup.estimator import RowFunction, Transformer, numbered
from dunsup.estimator.base import NumberedOutputs, Result
from dunsup.estimator.caller import users_level, warn_unconverged
from dunsup.estimator.parameters import Count, Fraction, NonNegative, Rule, Seed
from dunsup.estimator.pictures import Axis, Picture, convergence
from dunsup.estimator.refitting import Moves
from dunsup.estimator.results import single
from dunsup.numerics.arrays import Matrix, Rows, Vector
from dunsup.numerics.projection import Projection

Beta: TypeAlias = Annotated[float, Rule("that is 2 or 1", lambda beta: beta in (1, 2))]

_USUAL_COMPONENTS = 10
# A fit holds about this many float64 arrays of columns x components in the driver.
_TABLES_OF_A_FIT = 8
# Multiplicative updates only approach zero, so W @ H counts as zero below this share of X.
_NOTHING = 1e-6


class NMF(LeadingWords, NumberedOutputs, Transformer):
    """Non-negative matrix factorization: each row as a sum of a few non-negative parts.

    It finds a local optimum of X ≈ W @ H, where H is `components_` and W is what `transform`
    gives. An iteration is one pass, and the objective never rises. The input is decoded once. W
    stays beside its blocks and spills as they do, so memory grows with components x columns.

    Parameters
    ----------
    n_components : int, "auto" or None
        The number of parts. "auto" is 10 if there are that many columns, and None is all.
    init : {"nndsvd", "nndsvda", "nndsvdar", "random", "custom"} or None
        The start: the leading singular vectors' heavier halves as they are, with their zeros
        filled evenly, or filled at random; random parts; or, in Python, the factors given to
        `fit`. None is the first for "cd" and the second for "mu".
    solver : {"auto", "cd", "mu"}
        Coordinate descent (HALS) or multiplicative updates. "auto" is "cd" for the Frobenius
        loss. Kullback-Leibler has only "mu".
    beta_loss : {"frobenius", "kullback-leibler"}, 2 or 1
        Squared errors, or the divergence that suits counts.
    tol : float
        Stop when ten iterations lower the objective by less than this share.
    max_iter : int
        The most iterations.
    random_state : int, generator or None
        The seed of the start.
    alpha_W : float
        The penalty on W, which is multiplied by the number of columns.
    alpha_H : float or "same"
        The penalty on H, which is multiplied by the number of rows.
    l1_ratio : float
        The share of each penalty that is L1, which makes zeros. The rest is L2.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    component_shares_ : ndarray of shape (n_components,)
        Each component's share of the sum of W @ H.
    reconstruction_err_ : float
        The square root of twice the loss: for "frobenius", the norm of X - W @ H.
    history_ : ndarray of shape (n_iter_,)
        The loss and the penalties after each iteration.
    n_components_, n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> counts = [[4, 2, 0, 0], [2, 1, 0, 0], [0, 0, 1, 3], [2, 1, 1, 3]]
    >>> model = NMF(2).fit(counts)
    >>> sorted(model.top_words(2, ["cat", "dog", "bond", "stock"]))
    [['cat', 'dog'], ['stock', 'bond']]
    >>> model.inverse_transform(model.transform([[6, 3, 1, 3]])).round(1)
    array([[6., 3., 1., 3.]])
    """

    method = "nmf"

    def __init__(
        self,
        n_components: Count | Literal["auto"] | None = "auto",
        *,
        init: Init | None = None,
        solver: Literal["auto", "cd", "mu"] = "auto",
        beta_loss: Literal["frobenius", "kullback-leibler"] | Beta = "frobenius",
        tol: NonNegative = 1e-4,
        max_iter: Count = 200,
        random_state: Seed = None,
        alpha_W: NonNegative = 0.0,
        alpha_H: NonNegative | Literal["same"] = "same",
        l1_ratio: Fraction = 0.0,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.solver = solver
        self.beta_loss = beta_loss
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, W: Any = None, H: Any = None
    ) -> NMF:
        """Fit the model to the rows of `X`, of which none may hold a negative value.

        With `init="custom"` it starts from the array `H`, and from `W` if that is given too.
        """
        if self.init == "custom" and H is None:
            raise ValueError('init="custom" needs a start. In Python, call fit(X, H=H).')
        if self.init != "custom" and not (W is None and H is None):
            raise ValueError('To start from W or H, pass init="custom".')
        return self._fit_by(lambda data: self._factor(data, W, H), X, sample_weight)

    def fit_from(self, earlier: NMF, X: Any) -> Moves:
        """Fit to `X` from the components of `earlier`, so that component i stays i."""
        check_is_fitted(earlier)
        before = earlier.components_
        self._fit_by(lambda data: self._factor(data, None, before), X)
        return Moves.of_directions("component", normalize(before), normalize(self.components_))

    def inverse_transform(self, X: Any) -> Any:
        """The rows that have these codes: `X @ components_`. The result is lazy if `X` is."""
        check_is_fitted(self)
        return self._apply_to_results(X, self.n_components_, self._inverse)

    def reconstruction_error(self, X: Any) -> Any:
        """Each row's squared distance from `inverse_transform(transform(X))`, lazy if `X` is."""
        return self._apply(X, self._reconstruction_error)

    def pictures(self, data: Dataset, sample: Rows) -> Iterator[Picture]:
        """What a report shows of the fit."""
        caption = "The error that is left, with any penalties. A finished fit has levelled off."
        yield convergence(self.history_, Axis("objective"), caption)

    @property
    def topic_shares_(self) -> Vector:
        """`component_shares_`, of a model that was fitted on sparse rows with named columns."""
        if not self._is_of_words_:
            raise AttributeError("This model was not fitted on words, so it has no topics.")
        return self.component_shares_

    def _factor(self, data: Dataset, W: Any, H: Any) -> None:
        if self.solver == "cd" and not self._is_frobenius:
            raise ValueError('The solver "cd" has only the Frobenius loss. Use "mu" or "auto".')
        count = self._count(data, H)
        given = None if H is None else _checked_factor("H", H, (count, data.n_features)).T
        codes = None if W is None else _checked_factor("W", W, (data.n_rows, count))
        work = f"Fitting {count:,} components of {data.n_features:,} columns"
        require_memory(_TABLES_OF_A_FIT * 8 * count * data.n_features, work, "Ask for fewer")
        require_shared_directory()
        source = data if self._is_frobenius else as_sparse(data)
        if data.schema.sparse:  # Each block costs a table of columns x components in each pass.
            source = in_blocks_of(source, 12 * count * data.n_features)
        with self._iterating(source, [codes, given]) as (rows, seed):
            moments = checked_moments(rows)
            problem = Problem(rows, moments, self._on_codes(), self._on_parts(moments.weight))
            loss: Loss = (
                Squares(problem, self.solver == "mu")
                if self._is_frobenius
                else Divergence(problem, given is not None)
            )

            def start() -> tuple[Held, Matrix]:
                parts = given
                if parts is None:
                    parts = first_parts(problem, count, self._init(rows, count), seed)
                return _beside(rows, codes), np.ascontiguousarray(parts)

            outcome = descend(loss, start, max_iter=self.max_iter, tol=self.tol)
        (best, *_, self.history_), self.n_iter_, self.converged_ = outcome
        self.components_, self.n_components_ = np.ascontiguousarray(best.parts.T), count
        masses = best.totals * self.components_.sum(axis=1)
        self.component_shares_ = masses / (masses.sum() or 1)
        self.reconstruction_err_ = float(np.sqrt(2 * best.loss))
        self._is_of_words_ = bool(data.schema.sparse and data.schema.names)
        if self.tol and not self.converged_:
            warn_unconverged("NMF", self.max_iter)
        is_penalised = any(problem.on_codes) or any(problem.on_parts)
        if is_penalised and masses.sum() < _NOTHING * moments.weight * moments.mean.sum():
            warnings.warn(
                "All parts or all codes are zero, so nothing was learned. "
                "Lower alpha_W and alpha_H, or scale the values up.",
                ConvergenceWarning,
                stacklevel=users_level(),
            )

    def _count(self, data: Dataset, H: Any) -> int:
        if self.n_components != "auto":
            return int(self.n_components or data.n_features)
        return min(_USUAL_COMPONENTS, data.n_features) if H is None else len(H)

    def _init(self, data: Dataset, count: int) -> Init:
        if self.init is not None:
            check_count(None if self.init == "random" else count, data)
            return self.init
        if count > min(data.n_rows, data.n_features):
            return "random"
        return "nndsvd" if self._is_frobenius and self.solver != "mu" else "nndsvda"

    @property
    def _is_frobenius(self) -> bool:
        return self.beta_loss in ("frobenius", 2)

    def _penalty(self, strength: float) -> Penalty:
        return Penalty(strength * self.l1_ratio, strength * (1 - self.l1_ratio))

    def _on_codes(self) -> Penalty:
        return self._penalty(self.n_features_in_ * self.alpha_W)

    def _on_parts(self, weight: float) -> Penalty:
        return self._penalty(weight * (self.alpha_W if self.alpha_H == "same" else self.alpha_H))

    def _results(self) -> dict[str, Result]:
        return super()._results() | {"reconstruction_error": self._reconstruction_error}

    def _transformation(self, schema: Schema) -> RowFunction:
        parts, penalty = np.ascontiguousarray(self.components_.T), self._on_codes()
        coder = (
            Coder.of(parts, penalty, schema.sparse)
            if self._is_frobenius
            else Mixer.of(parts, penalty)
        )
        columns = numbered("component", self.n_components_, schema.dtype)
        made_sparse = 0 if self._is_frobenius or schema.sparse else 3 * schema.row_bytes
        return RowFunction(coder.codes, columns, 24 * self.n_components_ + made_sparse)

    def _inverse(self, schema: Schema) -> RowFunction:
        restore = Projection.of(self.components_, schema.dtype, sparse=schema.sparse)
        return RowFunction.filling(restore.apply_into, self._feature_schema(schema.dtype))

    def _reconstruction_error(self, schema: Schema) -> RowFunction:
        code, _, scratch = self._transformation(schema)
        error = Errors.of(code, self.components_, schema.sparse).squares
        return RowFunction(error, single("reconstruction_error", schema.dtype), 2 * scratch)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


def _checked_factor(name: str, given: Any, shape: tuple[int, int]) -> Matrix:
    factor = np.array(given, np.float64)
    if factor.shape != shape:
        raise ValueError(f"The start's {name} has shape {factor.shape}, and {shape} is expected.")
    if not (np.isfinite(factor).all() and factor.min() >= 0 and factor.any()):
        raise ValueError(f"The start's {name} must be finite, not negative, and not all zero.")
    return factor


def _beside(data: Dataset, codes: Matrix | None) -> Held:
    """Given codes, cut as the rows are, or else an empty piece for each block."""
    spans = pairwise(accumulate(data.lengths(), initial=0))
    needs = [[] if codes is None else [codes[a:b]] for a, b in spans]
    with listening():
        return Held.derived(_kept, needs, "starting", 1)


def _kept(*codes: Matrix) -> Pieces:
    return Pieces([codes])
