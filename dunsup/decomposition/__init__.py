"""Rows in terms of a few components: PCA, the singular value decomposition and their kin."""

from dunsup.decomposition.kernel import KernelPCA
from dunsup.decomposition.nmf import NMF
from dunsup.decomposition.pca import PCA
from dunsup.decomposition.tall_skinny import svd
from dunsup.decomposition.truncated import TruncatedSVD

__all__ = ["NMF", "PCA", "KernelPCA", "TruncatedSVD", "svd"]
