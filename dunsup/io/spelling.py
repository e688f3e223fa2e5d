"""Names of columns that differ only in their letter case, their spaces or the coding of accents."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from dunsup.engine import Block
from dunsup.io.columns import Selection
from dunsup.io.format import Input, Piece


def spelling(name: str) -> str:
    """What all ways to write a name have in common."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def respelt(inputs: Sequence[Input], typed: Iterable[str]) -> list[Input]:
    """The inputs, with each column named as it was typed or else as the first file has it.

    A name is changed only where that is unambiguous.
    """
    preferred: dict[str, set[str]] = {}
    for names in (list(inputs[0].columns), list(typed)):
        found: dict[str, set[str]] = {}
        for name in names if inputs[0].named else ():
            found.setdefault(spelling(name), set()).add(name)
        preferred |= {key: ways for key, ways in found.items() if len(preferred.get(key, ())) < 2}
    exact = set().union(*preferred.values())
    return [_respelt(input, preferred, exact) if input.named else input for input in inputs]


def _respelt(input: Input, preferred: dict[str, set[str]], exact: set[str]) -> Any:
    odd = [
        name for name in input.columns.keys() - exact if len(preferred.get(spelling(name), ())) == 1
    ]
    counts = Counter(map(spelling, input.columns if odd else ()))
    changes = {name: min(preferred[spelling(name)]) for name in odd if counts[spelling(name)] == 1}
    return _Respelt(input, changes) if changes else input


class _Respelt:
    """An input with other names for some of its columns."""

    def __init__(self, input: Input, changes: dict[str, str]) -> None:
        self._input, self._stored = input, {new: old for old, new in changes.items()}
        self.columns = {changes.get(name, name): column for name, column in input.columns.items()}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._input, name)

    def nbytes(self, selection: Selection) -> int:
        return self._input.nbytes(self._as_stored(selection))

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        for piece in self._input.pieces(self._as_stored(selection), block_bytes):
            yield piece._replace(load=partial(_load, piece.load, selection.ids))

    def _as_stored(self, selection: Selection) -> Selection:
        def stored(name: Any) -> Any:
            return self._stored.get(name, name)

        return selection._replace(
            features=tuple(map(stored, selection.features)),
            ids=pa.schema(field.with_name(stored(field.name)) for field in selection.ids),
            weights=stored(selection.weights),
            text=stored(selection.text),
            guessed=selection.guessed and tuple(map(stored, selection.guessed)),
        )


def _load(load: Callable[[], Block], ids: pa.Schema) -> Block:
    block = load()
    if block.ids is None:
        return block
    return block._replace(ids=pa.Table.from_arrays(block.ids.columns, schema=ids))
