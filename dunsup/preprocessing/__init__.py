"""Steps that fill gaps, encode levels, and put columns or rows on a common scale."""

from dunsup.preprocessing.imputer import SimpleImputer
from dunsup.preprocessing.logarithm import LogScaler
from dunsup.preprocessing.normalizer import Normalizer
from dunsup.preprocessing.one_hot import OneHotEncoder
from dunsup.preprocessing.scaler import StandardScaler
from dunsup.preprocessing.weighter import ColumnWeighter
from dunsup.preprocessing.whitener import Whitener

__all__ = [
    "ColumnWeighter",
    "LogScaler",
    "Normalizer",
    "OneHotEncoder",
    "SimpleImputer",
    "StandardScaler",
    "Whitener",
]
