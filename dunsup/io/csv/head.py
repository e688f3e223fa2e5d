"""The first lines of a text file, and what libraries tell of them: encoding and separator."""

from __future__ import annotations

import codecs
import re
from typing import NamedTuple

from dunsup.io import foreign
from dunsup.io.csv.ranges import LONGEST_RECORD, UTF8, Inflater, Storage, too_long
from dunsup.io.csv.records import Dialect
from dunsup.io.files import File

GZIP_START = b"\x1f\x8b"
SEPARATORS = ",\t;|"

# A table has too few letters to tell one code page from another, so Windows' Western one stands
# for all of them, and a note says so.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_UTF16_STARTS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_SNIFFED_LINES, _SNIFFED_BYTES = 200, 2**15
# The sniffer's time grows with the square of a cell's length, and long cells tell it nothing.
_LONG_CELL = re.compile(
    rb'(?<![^,\t;| \r\n])(?:"(?:[^"]|""){40,}+"|[^,\t;| \r\n"]{40,}+)(?![^,\t;| \r\n])'
)
_INFLATE_STEP = 2**12


class Head(NamedTuple):
    """The start of a file's text, as UTF-8 with no byte-order mark."""

    text: bytes
    mark_bytes: int
    is_whole: bool
    storage: Storage
    packing: float
    """The bytes of text for each byte of the file."""

    @property
    def newline(self) -> bytes:
        return (
            b"\r"
            if b"\r" in self.text and b"\r\n" not in self.text and self._is_mostly_cr()
            else b"\n"
        )

    def records(self, dialect: Dialect) -> bytes:
        """The text, less a last record that is cut short."""
        return self.text if self.is_whole else self.text[: dialect.last_end(self.text)]

    def _is_mostly_cr(self) -> bool:
        return b"\n" not in re.sub(rb'"[^"]*("|$)', b"", self.text).rstrip(b"\n")


def read_head(file: File, nbytes: int, encoding: str | None = None, wanted: str = "CSV") -> Head:
    """The text of this many bytes of a file, or more. Errors name the wanted format."""
    if nbytes > 2 * LONGEST_RECORD:
        raise too_long(file)
    stored = file.read(0, nbytes)
    used, is_gzip = len(stored), stored.startswith(GZIP_START)
    if is_gzip:
        inflater, texts, used, length = Inflater(file), [], 0, 0
        while length < nbytes and used < file.size:
            texts.append(b"".join(inflater.inflate(used, used + _INFLATE_STEP, LONGEST_RECORD)))
            used, length = min(used + _INFLATE_STEP, file.size), length + len(texts[-1])
        stored = b"".join(texts)
    foreign.require_text(file, stored)
    storage = Storage(is_gzip, codec_name(encoding or _encoding(stored)))
    text, _ = storage.as_utf8(file, stored, None, is_last=used >= file.size)
    if b"\0" in text:
        cause = "is UTF-16 text" if text.startswith(_UTF16_STARTS) else "has zero bytes in its text"
        raise ValueError(f"{file.name} {cause}. Save it as {wanted} in UTF-8.")
    bare = text.removeprefix(codecs.BOM_UTF8)
    return Head(bare, len(text) - len(bare), used >= file.size, storage, len(text) / max(1, used))


def codec_name(encoding: str) -> str:
    """An encoding's name in Python. Whatever is read as it stands goes by UTF-8."""
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f'"{encoding}" is not the name of an encoding.') from None
    name = codecs.lookup(encoding).name
    return UTF8 if name in ("ascii", "utf-8-sig") else name


def sniff(text: bytes, candidates: str) -> str:
    """The separator of some lines. With one column there is none to find, and a comma serves."""
    import clevercsv

    sample = _LONG_CELL.sub(b"x", text)[:_SNIFFED_BYTES]
    lines = sample.decode(errors="replace").splitlines()[:_SNIFFED_LINES]
    found = clevercsv.Detector().detect("\n".join(lines), list(candidates), method="consistency")
    return (found and found.delimiter) or ","


def sniff_header(name: str, text: bytes) -> str:
    """The separator of the first line with this name. Documents hold separators of every kind."""
    lines = text.splitlines()[:_SNIFFED_LINES]
    word = re.compile(rf"(?<!\w){re.escape(name.strip())}(?!\w)", re.IGNORECASE)
    named = (line for line in lines if word.search(line.decode(errors="replace")))
    return sniff(next(named, b"".join(lines[:1])), SEPARATORS)


def _encoding(stored: bytes) -> str:
    import chardet

    return chardet.detect(stored, include_encodings=_ENCODINGS)["encoding"] or UTF8
