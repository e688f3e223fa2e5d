"""What all estimators share: validation, the kinds of input and output, saving and loading."""

from dunsup.estimator.base import Clusterer, Estimator, Transformer
from dunsup.estimator.results import RowFunction, numbered

__all__ = ["Clusterer", "Estimator", "RowFunction", "Transformer", "numbered"]
