"""Densities with no assumed shape: sums of kernels, and histograms."""
