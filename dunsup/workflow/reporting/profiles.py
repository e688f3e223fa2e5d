"""The mean of each column in each cluster, and so the columns that set a cluster apart."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse

from dunsup.engine import Block, Dataset
from dunsup.engine.zipping import sum_zipped
from dunsup.numerics.arrays import Matrix, Vector, dense
from dunsup.numerics.moments import Moments, moments_of
from dunsup.preprocessing.scaler import varies
from dunsup.wording import number


class Profiles(NamedTuple):
    """Of some clusters, beside all rows. The means are exact."""

    sizes: Vector
    means: Matrix
    overall: Moments

    @classmethod
    def of(cls, data: Dataset, labels: Dataset, chosen: Vector, sizes: Vector) -> Profiles:
        """For the `chosen` labels, in rising order, which have these sizes. One pass."""
        nbytes = 8 * (len(chosen) + 2) * data.n_features
        scratch = nbytes + 2 * data.layout.block_bytes
        sums, overall = sum_zipped(
            data, labels, _sums, chosen, scratch=scratch, statistic_bytes=nbytes
        )
        return cls(sizes, sums / sizes[:, None], overall)

    @property
    def deviations(self) -> Matrix:
        """How far each mean lies from that of all rows, in standard deviations of the column."""
        mean, variance = self.overall.mean, self.overall.variance
        return (self.means - mean) / np.where(varies(mean, variance), np.sqrt(variance), np.inf)

    @property
    def explained(self) -> Vector:
        """The share of each column's variance that lies between these clusters."""
        return self.sizes @ self.deviations**2 / self.overall.weight

    def written(self, column: int, value: float) -> str:
        """A mean of the column, which is a share if the column holds only 0 and 1."""
        mean, variance = self.overall.mean[column], self.overall.variance[column]
        is_share = variance > 0 and np.isclose(variance, mean * (1 - mean), rtol=1e-6, atol=0)
        return f"{value:.0%}" if is_share else number(value)


def _sums(block: Block, labels: Vector, chosen: Vector) -> tuple[Matrix, Moments]:
    rows = np.flatnonzero(np.isin(labels, chosen))
    entries = block.weights_or_ones()[rows], (np.searchsorted(chosen, labels[rows]), rows)
    members = scipy.sparse.csr_array(entries, (len(chosen), block.n_rows))
    return dense(members @ block.values), moments_of(block.values, block.weights)
