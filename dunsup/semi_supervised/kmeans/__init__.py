"""k-means that is guided by labels or by pairs of rows."""
