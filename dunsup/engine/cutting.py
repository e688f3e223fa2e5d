"""Where an input is cut into blocks. That depends on the input and `dunsup.block-size` alone."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from dunsup.engine import settings

# A block below this size is over before its task has paid for itself.
_SMALL_BLOCK = 2**19


class Piece(NamedTuple):
    """Rows `start` to `stop` of one of the input's own chunks."""

    chunk: int
    start: int
    stop: int


def block_bytes(total_bytes: float) -> int:
    """The size of a block of an input this large.

    Up to `dunsup.block-size`, the size and the number of blocks both grow as the square root of
    the input, so that small data is still cut finely enough for many cores.
    """
    balanced = max(_SMALL_BLOCK, math.isqrt(int(total_bytes) * _SMALL_BLOCK // 2))
    return min(balanced, settings.block_size())


def block_rows(n_rows: int, row_bytes: float) -> int:
    """The rows of a block of an input this large."""
    return max(1, int(block_bytes(n_rows * row_bytes) / max(row_bytes, 1)))


def cut(chunk_lengths: Sequence[int], row_bytes: float, *, split: bool) -> list[list[Piece]]:
    """Each block's pieces: small chunks are merged and, with `split`, large ones are divided."""
    most = block_rows(sum(chunk_lengths), row_bytes)
    blocks: list[list[Piece]] = []
    room = 0
    for chunk, length in enumerate(chunk_lengths):
        n_pieces = max(1, math.ceil(length / most)) if split else 1
        for start, stop in pairwise(length * i // n_pieces for i in range(n_pieces + 1)):
            if not blocks or stop - start > room:
                blocks.append([])
                room = most
            blocks[-1].append(Piece(chunk, start, stop))
            room = max(0, room - (stop - start))
    return blocks


def cut_to(chunk_lengths: Sequence[int], lengths: Sequence[int]) -> list[list[Piece]]:
    """Each block's pieces, for blocks of given lengths."""
    blocks: list[list[Piece]] = []
    chunk = start = 0
    for wanted in lengths:
        blocks.append([])
        while wanted > (left := chunk_lengths[chunk] - start):
            blocks[-1].append(Piece(chunk, start, start + left))
            chunk, start, wanted = chunk + 1, 0, wanted - left
        blocks[-1].append(Piece(chunk, start, start + wanted))
        start += wanted
    return blocks


def length_of(pieces: Sequence[Piece]) -> int:
    """The rows of a block."""
    return sum(piece.stop - piece.start for piece in pieces)
