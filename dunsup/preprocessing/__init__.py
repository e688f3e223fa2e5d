"""Steps that put columns or rows on a common scale."""

from dunsup.preprocessing.normalizer import Normalizer
from dunsup.preprocessing.scaler import StandardScaler
from dunsup.preprocessing.whitener import Whitener

__all__ = ["Normalizer", "StandardScaler", "Whitener"]
