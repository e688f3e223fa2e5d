"""The place of one cached block, in the process that holds it."""

from __future__ import annotations

from typing import Any

from dunsup.engine.block import Block
from dunsup.engine.ledger import LEDGER, Worth
from dunsup.engine.spill import Kept
from dunsup.numerics.arrays import size_of


class BlockLost(Exception):
    """A cached block found room neither in memory nor on disk."""


class _Hint:
    def __init__(self, tag: object, value: Any) -> None:
        self.tag, self.value = tag, value

    def evict(self) -> None:
        self.value = None


class Slot:
    """Holds a block in memory while it fits, then on disk, then not at all; and its hint.

    On threads the cache holds the slots, and on a cluster futures do. All is freed with the slot.
    """

    def __init__(self, block: Block | None, n_rows: int, limit: int, borrowed: int = 0) -> None:
        self.n_rows, self.nbytes, self._limit = n_rows, size_of(block), limit
        self._block: Kept | None = Kept(
            block, Worth.BLOCK, limit, droppable=True, borrowed=borrowed
        )
        self._hints: list[_Hint] = []

    @property
    def kept(self) -> bool:
        return self._block is not None and self._block.value is not None

    def open(self) -> Block:
        """The block."""
        if self._block is None or (block := self._block.open()) is None:
            raise BlockLost
        return block

    def take_hint(self, tag: object) -> Any:
        """The hint left under this tag, or None. It is the caller's alone, to change in place."""
        try:
            hint = self._hints.pop()
        except IndexError:
            return None
        return hint.value if hint.tag == tag else None

    def leave_hint(self, tag: object, value: Any) -> None:
        """Keep a hint in the place of any other, while there is room."""
        hint = _Hint(tag, value)
        LEDGER.admit(hint, size_of(value), Worth.HINT, self._limit)
        self._hints = [hint]

    def clear(self) -> None:
        """Free everything now, even if a traceback still refers to the slot."""
        self._block, self._hints = None, []

    def __sizeof__(self) -> int:
        return size_of(self._block and self._block.value)

    def __reduce__(self) -> tuple[Any, ...]:
        # When Dask moves a slot to another worker the block goes along, and the hint does not.
        return _arrived, (self.open() if self.kept else None, self.n_rows, self._limit)


def _arrived(block: Block | None, n_rows: int, limit: int) -> Slot:
    slot = Slot(block, n_rows, limit)
    LEDGER.expect()
    return slot
