"""Truncated singular value decomposition."""

from __future__ import annotations

from typing import Any, Literal

from dunsup.decomposition.base import Decomposition, Solver
from dunsup.engine import Dataset
from dunsup.estimator.parameters import Count, CountOrZero, NonNegative, Seed, Share


class TruncatedSVD(Decomposition):
    """The leading singular vectors of the rows as they are: PCA without centring.

    On counts or TF-IDF of words this is latent semantic analysis. Up to about a thousand columns
    it is exact and makes one pass, with memory that grows as the square of the columns. For more
    columns it iterates until the components are accurate, with a pass each time and memory for
    columns times components.

    Parameters
    ----------
    n_components : int or float
        How many components to keep, or the share of the variance that they must exceed.
    algorithm : {"auto", "covariance_eigh", "tsqr", "randomized", "full", "arpack"}
        "auto" chooses by the shape of the input, and changes to "tsqr", with a second pass, if
        the covariance cannot resolve the components. "full" is "tsqr", and "arpack" is
        "randomized" run to the last digits.
    n_iter : int or "auto"
        A fixed number of iterations for the randomized solver, in the place of `tol`.
    n_oversamples : int
        How many directions the randomized solver follows beyond `n_components`.
    random_state : int, generator or None
        The seed of the randomized solver's start.
    tol : float
        The residual of each component, as a share of its squared singular value, at which the
        randomized solver stops. 0 leaves that to the solver.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal rows, by falling singular value. The largest entry of each is positive.
    singular_values_ : ndarray of shape (n_components,)
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance of each column of the result, and its share of the input's variance.
    n_components_ : int
    solver_ : str
        The solver that gave the result.

    Examples
    --------
    >>> import scipy.sparse
    >>> X = scipy.sparse.diags_array([1.0, 4.0, 2.0, 3.0])
    >>> TruncatedSVD(2).fit(X).singular_values_.round(6)
    array([4., 3.])
    """

    method = "svd"

    def __init__(
        self,
        n_components: Count | Share = 2,
        *,
        algorithm: Solver = "auto",
        n_iter: CountOrZero | Literal["auto"] = "auto",
        n_oversamples: Count = 10,
        random_state: Seed = None,
        tol: NonNegative = 0.0,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.n_iter = n_iter
        self.n_oversamples = n_oversamples
        self.random_state = random_state
        self.tol = tol

    def _fit(self, data: Dataset, X: Any) -> None:
        spectrum = self._solve(data, self.n_components, self.algorithm, self.n_iter, centre=False)
        self._adopt(spectrum, spectrum.weight)
