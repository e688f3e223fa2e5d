"""Components are unique but for their order and signs, so a new fit can take an earlier one's."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from dunsup.estimator.refitting import Moves

_FOR_EACH_COMPONENT = (
    "singular_values_",
    "explained_variance_",
    "explained_variance_ratio_",
    "topic_shares_",
    "_rounding_",
)


class MatchedComponents:
    """Gives `fit_from` to an estimator whose `components_` are orthonormal."""

    def fit_from(self: Any, earlier: Any, X: Any) -> Moves:
        """Fit to `X`, and give each component the number and the sign of its like in `earlier`.

        The components are as exact as those of `fit`, but may not be in order of variance.
        """
        requested, self.n_components = self.n_components, len(earlier.components_)
        try:
            self.fit(X)
        finally:
            self.n_components = requested
        cosines = earlier.components_ @ self.components_.T
        old, new = linear_sum_assignment(cosines**2, maximize=True)
        self.components_ = self.components_[new] * np.where(cosines[old, new] < 0, -1, 1)[:, None]
        for name in _FOR_EACH_COMPONENT:
            if name in vars(self):
                setattr(self, name, getattr(self, name)[new])
        return Moves.of_directions("component", earlier.components_, self.components_)
