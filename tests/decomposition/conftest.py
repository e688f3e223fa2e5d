import numpy as np
import pytest


@pytest.fixture(scope="session")
def with_spectrum():
    """Makes centred rows of a shape with these singular values, and zeros for the rest."""

    def make(shape, values):
        random = np.random.default_rng(0)
        left = random.standard_normal((shape[0], len(values)))
        left = np.linalg.qr(left - left.mean(axis=0))[0]
        right = np.linalg.qr(random.standard_normal((shape[1], len(values))))[0]
        return left * values @ right.T

    return make


@pytest.fixture
def counted():
    """Makes a lazy array of some rows, with a list that gets an entry for each block read."""
    import dask.array as da

    def make(X, chunk_rows):
        reads = []

        def read(block):
            reads.append(len(block))
            return block

        lazy = da.from_array(X, (chunk_rows, -1))
        return lazy.map_blocks(read, meta=X[:0], name=f"counted-{id(reads)}"), reads

    return make
