"""Plain text: a document on each line of a file, or in each file of a folder."""

from __future__ import annotations

import gzip
import logging
import zlib
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from dunsup.engine import Block
from dunsup.engine.inputs import TEXT_GROWTH
from dunsup.io.columns import TEXT, Column, Columns, ReadOptions, Selection
from dunsup.io.csv.head import GZIP_START, codec_name
from dunsup.io.csv.ranges import Ranges
from dunsup.io.files import File
from dunsup.io.format import Piece
from dunsup.io.lines import LineFile, LineNumbers, split_lines

_WORDS = Column(None, pa.string(), "text")
_USUAL_PACKING = 4

_log = logging.getLogger(__name__)


class LinesInput:
    """One file with a document on each line. An empty line is an empty document."""

    named, flat, counted = True, False, False

    def __init__(self, file: File, encoding: str) -> None:
        self.file, self._encoding = file, encoding
        self.columns: Columns = {TEXT: _WORDS}
        self._lines, _ = LineFile.open(file, "plain text")

    def nbytes(self, selection: Selection) -> int:
        return TEXT_GROWTH * int(self._lines.text_bytes * (1 + 8 / self._lines.line_bytes))

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        nbytes = self.nbytes(selection)
        ranges = self._lines.ranges(-(-nbytes // block_bytes))
        for index in range(len(ranges)):
            n_rows = 1 + int(self._lines.text_bytes / self._lines.line_bytes / len(ranges))
            load = partial(_load_lines, ranges, self._encoding, index)
            yield Piece(load, n_rows, nbytes // len(ranges))


class FilesInput:
    """Files that are one document each. The id `file` is the name within their folder."""

    named, flat, counted = True, False, True

    def __init__(self, files: Sequence[File], encoding: str) -> None:
        self.file, self._files, self._encoding = files[0], files, encoding
        self.columns: Columns = {"file": _WORDS, TEXT: _WORDS}
        self._folder = files[0].folder if len({file.folder for file in files}) == 1 else ""

    def nbytes(self, selection: Selection) -> int:
        return sum(map(_nbytes, self._files))

    def pieces(self, selection: Selection, block_bytes: int) -> Iterator[Piece]:
        first = nbytes = 0
        for stop, file in enumerate(self._files, 1):
            nbytes += _nbytes(file)
            if stop == len(self._files) or nbytes + _nbytes(self._files[stop]) > block_bytes:
                files = self._files[first:stop]
                load = partial(_load_files, files, self._folder, self._encoding, selection)
                yield Piece(load, len(files), nbytes)
                first, nbytes = stop, 0


def open_files(files: Sequence[File], options: ReadOptions) -> Sequence[LinesInput | FilesInput]:
    """Find out what a document is, and read the start of each file of lines."""
    encoding, document = codec_name(options.encoding or "utf-8"), options.document
    has_plain_ends = b"\r\n".decode(encoding, "replace") == "\r\n"
    if options.text != TEXT:
        raise ValueError(
            f'{files[0].name} has no column "{options.text}". If it is plain text, pass --text '
            "alone (text=True in Python)."
        )
    if document is None and all(file.folder for file in files):
        document = "file"
    elif document is None and len(files) > 1:
        raise ValueError(
            f"Cannot tell whether each of the {len(files):,} files is a document, or each of their "
            'lines. Pass --document file or --document line (document="file" in Python).'
        )
    _log.info("Each %s is a document.", document or "line")
    if document == "file":
        return [FilesInput(files, encoding)]
    if not has_plain_ends:
        raise ValueError(f"Lines in {encoding} cannot be read in blocks. Save the file as UTF-8.")
    return [LinesInput(file, encoding) for file in files]


def _nbytes(file: File) -> int:
    packing = _USUAL_PACKING if file.path.endswith(".gz") else 1
    return TEXT_GROWTH * (file.size * packing + len(file.name))


def _load_lines(ranges: Ranges, encoding: str, index: int) -> Block:
    text, newline, origin = ranges.text(index), ranges.dialect.newline, LineNumbers(ranges, index)
    try:
        lines = split_lines(text.decode(encoding).encode(), newline).view(pa.large_string())
    except UnicodeDecodeError as fault:
        raise _undecodable(origin(text.count(newline, 0, fault.start)), encoding) from None
    return Block.of_text(pc.ascii_rtrim(lines, "\r\n"), origin=origin)


def _load_files(files: Sequence[File], folder: str, encoding: str, selection: Selection) -> Block:
    documents = pa.array([_content(file, encoding) for file in files], pa.large_string())
    block = Block.of_text(documents, origin=[file.name for file in files].__getitem__)
    if not selection.ids.names:
        return block
    names = [file.path.removeprefix(f"{folder}/") if folder else file.name for file in files]
    columns = {"file": [name.encode(errors="backslashreplace") for name in names], TEXT: documents}
    return block._replace(ids=pa.table(columns, selection.ids))


def _content(file: File, encoding: str) -> str:
    with file.reading(EOFError, zlib.error), file.open() as stream:
        content = stream.read()
        content = gzip.decompress(content) if content.startswith(GZIP_START) else content
    try:
        return content.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeDecodeError as fault:
        line = 1 + content.count(b"\n", 0, fault.start)
        raise _undecodable(f"{file.name}, line {line:,}", encoding) from None


def _undecodable(place: str, encoding: str) -> ValueError:
    return ValueError(
        f"{place}: the text is not {encoding.upper()}. Name its encoding, as in --encoding latin-1."
    )
