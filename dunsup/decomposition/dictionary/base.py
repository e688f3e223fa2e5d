"""What `SparseCoder` and `DictionaryLearning` share: all that is done with the atoms."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_is_fitted

from dunsup.decomposition.dictionary.coding import (
    Algorithm,
    Coder,
    Rule,
    coder_bytes,
)
from dunsup.decomposition.dictionary.statistics import Costs, costs_of
from dunsup.engine import Block, Dataset, Schema, require_memory
from dunsup.engine.blas import one_blas_thread
from dunsup.engine.inputs import weighted
from dunsup.estimator import RowFunction, Transformer, numbered
from dunsup.estimator.base import NumberedOutputs, Result
from dunsup.estimator.parameters import check_parameters
from dunsup.estimator.pictures import Axis, Line, Picture, Plot
from dunsup.estimator.results import single
from dunsup.numerics.arrays import Matrix, Rows, Vector, canonical, stack
from dunsup.numerics.moments import require_weight
from dunsup.numerics.projection import Projection

Penalty: TypeAlias = Literal["l1", "l0", "log", "exp"]
TransformAlgorithm: TypeAlias = Literal["omp", "lasso_lars", "lasso_cd", "lars", "threshold"]

ALGORITHMS: dict[str, Algorithm] = {
    "omp": "l0",
    "lasso_lars": "l1",
    "lasso_cd": "l1",
    "lars": "lars",
    "threshold": "threshold",
}
"""By scikit-learn's names."""
_COUNTING = "l0", "lars"
_MOST_PLACES = 400


class SparseCoding(NumberedOutputs, Transformer):
    """A model that writes each row as a sum of a few atoms."""

    transform_n_nonzero_coefs: int | None
    transform_alpha: float | None
    transform_max_iter: int | None
    positive_code: bool
    split_sign: bool
    sparse_output: bool

    components_: Matrix

    def inverse_transform(self, X: Any) -> Any:
        """The rows that have these codes, dense or sparse. The result is lazy if `X` is."""
        check_is_fitted(self)
        return self._apply_to_results(X, self._n_features_out, self._inverse)

    def reconstruction_error(self, X: Any) -> Any:
        """Each row's squared distance from `inverse_transform(transform(X))`, lazy if `X` is."""
        return self._apply(X, self._reconstruction_error)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the mean objective of the rows' codes: half the squared error, and the penalty."""
        costs = self._costs(X, sample_weight)
        return -costs.objective / costs.weight

    def nonzero_share(self, X: Any, sample_weight: Any = None) -> float:
        """The share of the atoms that a row's code uses, on average. It takes one pass."""
        return self._costs(X, sample_weight).nonzero_share

    def pictures(self, data: Dataset, sample: Rows) -> Iterator[Picture]:
        """For reports: how many rows use each atom."""
        costs = costs_of(Block(canonical(sample)), self.components_, self._rule())
        shares = np.sort(costs.uses)[::-1] / costs.weight
        places = np.unique(np.linspace(0, len(shares) - 1, _MOST_PLACES, dtype=int))
        caption = (
            f"A row's code has {shares.sum():,.1f} of the {len(shares):,} atoms on average, so "
            f"{costs.nonzero_share:.1%} of the codes' values are not zero."
        )
        across = Axis("atoms, the most used first")
        up = Axis("share of the rows", from_zero=True, percent=True)
        yield Plot("Use of the atoms", across, up, [Line(places + 1, shares[places])], caption)

    def _rule(self) -> Rule:
        """How `transform` codes."""
        raise TypeError(f"{type(self).__name__} does not define _rule.")

    def _transform_rule(self, algorithm: Algorithm, alpha: float, n_nonzero: int | None) -> Rule:
        """The rule of an algorithm, in which the `transform_` parameters override the others."""
        idle = "transform_alpha" if algorithm in _COUNTING else "transform_n_nonzero_coefs"
        if getattr(self, idle) is not None:
            raise ValueError(
                f'{idle} has no effect on "{algorithm}" codes. Choose another penalty or '
                "transform_algorithm, or leave it out."
            )
        alpha = alpha if self.transform_alpha is None else self.transform_alpha
        return self._rule_of(algorithm, alpha, self.transform_n_nonzero_coefs or n_nonzero)

    def _rule_of(self, algorithm: Algorithm, alpha: float, n_nonzero: int | None) -> Rule:
        alpha = 0.0 if algorithm in _COUNTING else float(alpha)
        most_steps = None if algorithm in _COUNTING else self.transform_max_iter
        rule = Rule(algorithm, alpha, n_nonzero, bool(self.positive_code), most_steps)
        if rule.positive and (rule.is_smooth or algorithm == "lars"):
            raise ValueError(f'positive_code does not go with "{algorithm}". Use "l1" or "l0".')
        if rule.is_smooth and alpha == 0:
            raise ValueError(f'The penalty "{algorithm}" needs an alpha above 0.')
        return rule

    def _costs(self, X: Any, sample_weight: Any) -> Costs:
        data = weighted(self._matched(X), sample_weight).floats()
        with one_blas_thread():
            costs = costs_of(data, *self._checked(data.schema))
        require_weight(costs.weight)
        return costs

    def _checked(self, schema: Schema) -> tuple[Matrix, Rule]:
        """The atoms and the rule, if they can code such rows."""
        check_parameters(type(self).__init__, self.get_params(deep=False))
        atoms = self.components_
        if schema.n_columns != atoms.shape[1]:
            raise ValueError(
                f"X has {schema.n_columns} features, and the atoms have {atoms.shape[1]}."
            )
        require_memory(coder_bytes(*atoms.shape), "The dictionary", "Use fewer atoms")
        return atoms, self._rule()

    def _results(self) -> dict[str, Result]:
        return super()._results() | {"reconstruction_error": self._reconstruction_error}

    def _transformation(self, schema: Schema) -> RowFunction:
        coder = Coder.of(*self._checked(schema), schema.sparse)
        result = numbered("component", self._n_features_out, schema.dtype)
        if self.sparse_output:
            row_bytes = 4 + coder.most_nonzero * (4 + schema.dtype.itemsize)
            result = result._replace(sparse=True, sparse_row_bytes=row_bytes)
        code = partial(_codes, coder, bool(self.split_sign), result.sparse)
        return RowFunction(code, result, result.row_bytes * result.sparse)

    def _inverse(self, schema: Schema) -> RowFunction:
        atoms = self.components_
        matrix = np.concatenate([atoms, -atoms]) if self.split_sign else atoms
        restore = Projection.of(matrix, schema.dtype, sparse=schema.sparse)
        return RowFunction.filling(restore.apply_into, self._feature_schema(schema.dtype))

    def _reconstruction_error(self, schema: Schema) -> RowFunction:
        errors = partial(_errors, Coder.of(*self._checked(schema), schema.sparse))
        return RowFunction(errors, single("reconstruction_error", schema.dtype))

    @property
    def _n_features_out(self) -> int:
        return len(self.components_) * (2 if self.split_sign else 1)


def _codes(coder: Coder, split_sign: bool, sparse: bool, values: Rows) -> Rows:
    tiles = (
        (tile.span, _split(tile.codes) if split_sign else tile.codes)
        for tile in coder.tiles(values)
    )
    shape = values.shape[0], len(coder.atoms) * (1 + split_sign)
    if sparse:
        pieces = [scipy.sparse.csr_array(codes.astype(values.dtype)) for _, codes in tiles]
        return stack(pieces) if pieces else scipy.sparse.csr_array(shape, dtype=values.dtype)
    result = np.empty(shape, values.dtype)
    for span, codes in tiles:
        if isinstance(codes, np.ndarray):
            result[span] = codes
        else:
            codes.astype(values.dtype, copy=False).toarray(out=result[span])
    return result


def _split(codes: Rows) -> Rows:
    """The positive parts, and then the negative parts as positive numbers."""
    if isinstance(codes, np.ndarray):
        return np.concatenate([codes, -codes], axis=1).clip(0)
    return scipy.sparse.hstack([codes, -codes], format="csr").maximum(0)


def _errors(coder: Coder, values: Rows) -> Vector:
    result = np.empty(values.shape[0], values.dtype)
    for tile in coder.tiles(values):
        result[tile.span] = coder.squared_errors(tile)
    return result
