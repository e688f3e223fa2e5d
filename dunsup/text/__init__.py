"""From documents to counts of words, and from counts to TF-IDF."""

from dunsup.text.tfidf import TfidfTransformer
from dunsup.text.vectorizer import CountVectorizer

__all__ = ["CountVectorizer", "TfidfTransformer"]
