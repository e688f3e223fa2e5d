"""What tells one fit from another: its parameters, and the content of every block."""

from typing import Any

import numpy as np
import xxhash

from dunsup.engine.block import Block
from dunsup.engine.dataset import Dataset


def identity_of(parameters: dict[str, Any], data: Dataset) -> str:
    """A hash of the parameters and of the values, weights and blocks. It takes one pass."""
    return digest([sorted(parameters.items()), data.sum(_fingerprint)])


def digest(value: Any) -> str:
    """A hash of nested lists, arrays and scalars."""
    if isinstance(value, list | tuple):
        return xxhash.xxh3_128_hexdigest(",".join(map(digest, value)).encode())
    if hasattr(value, "__array__"):
        array = np.ascontiguousarray(value)
        if array.dtype.hasobject:
            return digest(array.tolist())
        content = xxhash.xxh3_128_hexdigest(array.reshape(-1).view(np.uint8).data)
        return digest([array.shape, array.dtype.str, content])
    return xxhash.xxh3_128_hexdigest(repr(value).encode())


def _fingerprint(block: Block) -> list[str]:
    values: Any = block.values
    arrays = (
        [values] if isinstance(values, np.ndarray) else [values.data, values.indices, values.indptr]
    )
    return [digest([values.shape, *arrays, block.weights])]
