"""Collapsed Gibbs sampling for LDA, with the word-topic counts in rotating shards."""

from dunsup.topics.gibbs.chain import GibbsFit, collapsed_gibbs

__all__ = ["GibbsFit", "collapsed_gibbs"]
