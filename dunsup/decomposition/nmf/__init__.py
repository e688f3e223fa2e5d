"""Non-negative matrix factorization: X ≈ W @ H.

Here W is called the codes. H is called the parts, and is held transposed, columns x components.
"""

from dunsup.decomposition.nmf.estimator import NMF

__all__ = ["NMF"]
