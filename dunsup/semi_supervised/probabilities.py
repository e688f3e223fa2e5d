"""Classes from their probabilities."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dunsup.estimator import RowFunction
from dunsup.estimator.results import single
from dunsup.numerics.arrays import Rows, Vector


def most_probable(probabilities: RowFunction) -> RowFunction:
    """The function that gives the place of each row's greatest probability."""
    scratch = probabilities.scratch_row_bytes + probabilities.schema.row_bytes + 8
    return RowFunction(partial(_argmax, probabilities.function), single("label", np.int32), scratch)


def _argmax(probabilities: Callable[[Rows], Rows], values: Rows) -> Vector:
    return probabilities(values).argmax(axis=1).astype(np.int32)
