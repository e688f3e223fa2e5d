"""Linear maps to fewer columns: PCA and the singular value decomposition."""

from dunsup.decomposition.pca import PCA
from dunsup.decomposition.tall_skinny import svd
from dunsup.decomposition.truncated import TruncatedSVD

__all__ = ["PCA", "TruncatedSVD", "svd"]
