"""Telling copies of a row from other rows."""

import numpy as np

from dunsup.numerics.arrays import Array, Rows, Vector

# Odd, with bits that look random: those of the golden ratio.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def fingerprints(values: Rows) -> Vector:
    """64 bits for each row, which are the same for the same numbers in any type or layout."""
    if isinstance(values, np.ndarray):
        return _mixed(values, np.arange(values.shape[1])).sum(axis=1)
    sums = np.cumulative_sum(_mixed(values.data, values.indices), include_initial=True)
    return np.diff(sums[values.indptr])


def _mixed(entries: Array, columns: Vector) -> Array:
    """Bits for each entry in its column. They are 0 for a zero, which need not be stored."""
    bits = np.add(entries, 0.0, dtype=np.float64).view(np.uint64)  # -0.0 becomes 0.0.
    for factor in _MIXER, (2 * columns.astype(np.uint64) + 1) * _MIXER, _MIXER:
        bits ^= bits >> 32
        bits *= factor
    return bits ^ (bits >> 32)
