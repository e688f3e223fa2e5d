"""Random numbers keyed by a seed and a position, so that no cut into blocks changes a draw."""

import zlib

import numpy as np

from dunsup.numerics.arrays import Vector
from dunsup.numerics.compiling import inlined, kernel


def branch(seed: int, *purpose: str | int) -> int:
    """The seed of an independent stream, as in `branch(seed, "restart", 3)`."""
    key = [zlib.crc32(word.encode()) if isinstance(word, str) else word for word in purpose]
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1, np.uint64)[0] >> 1)


@inlined
def bits_at(seed: int, position: int) -> np.uint64:
    """The 64 random bits at a position of the stream (SplitMix64)."""
    bits = np.uint64(seed) + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def uniform_at(seed: int, position: int) -> float:
    """Draw number `position` of the stream, strictly between 0 and 1."""
    return (float(np.int64(bits_at(seed, position) >> np.uint64(12))) + 0.5) * 2.0**-52


@kernel
def uniforms(seed: int, start: int, count: int) -> Vector:
    """`count` draws of the stream from number `start` on. Key a row's draw by its number."""
    draws = np.empty(count)
    for i in range(count):
        draws[i] = uniform_at(seed, start + i)
    return draws
