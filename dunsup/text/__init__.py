"""From documents to counts of words, and from counts to TF-IDF."""

from dunsup.text.tfidf import TfidfTransformer

__all__ = ["TfidfTransformer"]
