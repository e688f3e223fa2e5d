"""Sparse codes in a dictionary of atoms, and learning the atoms."""

from dunsup.decomposition.dictionary.coder import SparseCoder
from dunsup.decomposition.dictionary.learning import DictionaryLearning

__all__ = ["DictionaryLearning", "SparseCoder"]
