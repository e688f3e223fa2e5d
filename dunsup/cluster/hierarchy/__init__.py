"""Agglomerative clustering: a driver for each kind of linkage, and the tree that they give."""
