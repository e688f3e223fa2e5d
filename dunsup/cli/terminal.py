"""Results to standard output and notes to standard error. Users' text stays text in both."""

from __future__ import annotations

import logging
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from dunsup.wording import printable

if TYPE_CHECKING:
    from dunsup.workflow.summary import Passage, Table

log = logging.getLogger("dunsup")


def tell(message: str) -> None:
    """Print one line on standard error."""
    print(printable(message), file=sys.stderr, flush=True)


def show(passages: Iterable[Passage]) -> None:
    """Print text and tables on standard output."""
    for passage in passages:
        lines = passage.split("\n") if isinstance(passage, str) else ["", *_aligned(passage), ""]
        print("\n".join(map(printable, lines)), flush=True)


@contextmanager
def notes() -> Iterator[None]:
    """Show what the library logs, and Python's warnings, as single lines."""

    def show_warning(message: Warning | str, *_: object, **__: object) -> None:
        tell(f"Note: {' '.join(str(message).split())}")

    handler, level = _Lines(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def hush() -> None:
    """Show no more notes but warnings, until `notes` ends."""
    log.setLevel(logging.WARNING)


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


def _aligned(table: Table) -> Iterator[str]:
    from rich.cells import cell_len

    rows = [list(map(printable, row)) for row in (table.header, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    are_text = [" " in cell for cell in rows[-1]]
    for row in rows:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = zip(row, gaps, are_text, strict=True)
        yield "  ".join(cell + gap if left else gap + cell for cell, gap, left in cells).rstrip()
