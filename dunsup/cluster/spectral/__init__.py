"""Spectral clustering: the eigenvectors of a neighbour graph, and the clusters in them."""
