"""Gaussian mixtures: EM, mini-batch EM and variational Bayes."""
