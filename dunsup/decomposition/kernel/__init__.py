"""Kernel PCA: exact on all rows, or through landmarks."""

from dunsup.decomposition.kernel.estimator import KernelPCA

__all__ = ["KernelPCA"]
