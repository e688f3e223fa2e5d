"""The weight of each class's labelled rows."""

import numpy as np

from dunsup.numerics.arrays import Vector
from dunsup.semi_supervised.labels import Labels


def class_weights(labels: Labels, weights: Vector) -> Vector:
    """The sums of the labelled rows' weights. Raises unless every class has some."""
    totals = np.bincount(labels.codes, weights, len(labels.classes))
    if not totals.all():
        raise ValueError(
            f'The labelled rows of the class "{labels.classes[totals.argmin()]}" all have the '
            "weight zero. Give them weight, or remove their labels."
        )
    return totals
