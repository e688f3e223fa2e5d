"""The data of the cases."""

import gzip
import os
from pathlib import Path

import numpy as np

SHARED = Path(__file__).parents[2] / "shared" / "data"
# Where Debian's package dataset-fashion-mnist puts it.
_FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def blobs(n_rows: int, n_columns: int, n_blobs: int, dtype: type = np.float32) -> np.ndarray:
    """Unit-variance blobs whose centres have standard deviation 2, in random order."""
    random = np.random.default_rng(0)
    centres = 2 * random.standard_normal((n_blobs, n_columns), dtype)
    rows = random.standard_normal((n_rows, n_columns), dtype)
    rows += centres[random.integers(n_blobs, size=n_rows)]
    return rows


def fashion_mnist() -> np.ndarray:
    """All 70,000 images of Fashion-MNIST (Zalando, MIT licence), as 784 float32 from 0 to 255."""
    files = [_FASHION / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k")]
    pixels = b"".join(gzip.decompress(file.read_bytes())[16:] for file in files)
    return np.frombuffer(pixels, np.uint8).reshape(-1, 784).astype(np.float32)
