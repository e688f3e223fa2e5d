"""Gaussian mixtures in which each class has components of its own."""
