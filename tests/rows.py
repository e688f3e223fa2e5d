"""Rows for tests, and ways to watch a fit."""

import time
import uuid
from functools import partial

import dask.array
import numpy as np
import scipy.sparse

from dunsup.engine import Block, Dataset, Schema
from dunsup.engine.inputs import is_lazy
from dunsup.engine.progress import listening
from dunsup.numerics.arrays import dense


def blobs(n_rows=600, n_columns=5, n_blobs=3, spread=4.0, seed=0):
    random = np.random.default_rng(seed)
    centres = spread * random.standard_normal((n_blobs, n_columns))
    noise = random.standard_normal((n_rows, n_columns)) * np.linspace(0.5, 1.5, n_columns)
    return centres[random.integers(n_blobs, size=n_rows)] + noise


def csr_chunks(X, chunks):
    meta = scipy.sparse.csr_array((0, 0), dtype=X.dtype)
    return dask.array.from_array(X, chunks=chunks).map_blocks(scipy.sparse.csr_array, meta=meta)


def computed(result):
    """Any kind of result as a NumPy array."""
    result = result.compute() if is_lazy(result) else result
    return dense(result) if scipy.sparse.issparse(result) else np.asarray(result)


def in_blocks(X, lengths, *, log=None, delay=0.0, known=True):
    """A data set of exactly these blocks. Each read leaves a file in the folder `log`."""
    if isinstance(lengths, int):
        lengths = [len(rows) for rows in np.array_split(X, lengths)]
    pieces = np.split(X, np.cumsum(lengths)[:-1])
    return Dataset.from_loaders(
        [partial(_read, rows, index, log, delay) for index, rows in enumerate(pieces)],
        Schema.of(X.shape, X.dtype),
        lengths=lengths if known else None,
        block_rows=max(lengths),
        block_bytes=max(rows.nbytes for rows in pieces),
    )


def reads(log):
    """The block of each read so far, in ascending order."""
    return sorted(int(file.name.split("-")[0]) for file in log.iterdir())


def _read(rows, index, log, delay):
    if log:
        (log / f"{index}-{uuid.uuid4().hex}").touch()
    time.sleep(delay * np.random.default_rng().random())
    return Block(rows.copy())


def after_iterations(count, action):
    """A context in which `action` is called once, when loops have made `count` iterations."""
    seen = set()

    def listener(event):
        if event.unit == "iterations" and event.done and not event.finished and len(seen) < count:
            seen.add(len(seen))
            if len(seen) == count:
                action()

    return listening(listener)


def interrupt():
    raise KeyboardInterrupt


def assert_same_bits(model, other):
    fitted, others = (
        {
            name: value
            for name, value in vars(m).items()
            if name.endswith("_") and not is_lazy(value)
        }
        for m in (model, other)
    )
    assert fitted
    np.testing.assert_equal(fitted, others)
