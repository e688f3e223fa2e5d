"""The weight of each class's labelled rows."""

from dunsup.numerics.arrays import Vector


def require_weighted(classes: Vector, weights: Vector) -> None:
    """Raise unless every class has some."""
    if not weights.all():
        raise ValueError(
            f'The labelled rows of the class "{classes[weights.argmin()]}" all have the weight '
            "zero. Give them weight, or remove their labels."
        )
