r"""Tokens that are runs of one class of characters, found in UTF-8 bytes by a kernel.

By default they are the matches of `\b\w\w+\b` in `text.lower()`. What belongs to a class, and what
its lower case is, comes from Python's own tables.
"""

import re
import sys
import unicodedata
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dunsup.numerics.arrays import Vector
from dunsup.numerics.compiling import inlined, kernel
from dunsup.text.strings import Strings, Utf8

PATTERN = r"(?u)\b\w\w+\b"

# An entry of the table is the code point that a character becomes, with its kind above that.
_GAP, _LETTER, _MARK, _IDEOGRAPH = range(4)
_KIND_SHIFT = 24
_CODE_MASK = 2**_KIND_SHIFT - 1
# Han, hiragana and katakana, with their marks of repetition and length.
_WITHOUT_SPACES = [
    (0x3005, 0x3007),
    (0x3040, 0x30FF),
    (0x31F0, 0x31FF),
    (0x3400, 0x4DBF),
    (0x4E00, 0x9FFF),
    (0xF900, 0xFAFF),
    (0xFF66, 0xFF9F),
    (0x1AFF0, 0x1B16F),
    (0x20000, 0x3FFFF),
]
_PLANES_WITH_MARKS = range(0x20000), range(0xE0000, 0xE1000)
# The lower case of the first is two characters, and that of the second depends on its neighbours.
_IRREGULAR = "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}\N{GREEK CAPITAL LETTER SIGMA}"
# Marks, and the vowels and endings of Korean syllables that are spelt apart.
_COMPOSABLE = r"[\pM\x{1160}-\x{11FF}]"

_CLASS = r"\\[wSd]|\[\^?+(?:[^\\\[\]]|\\.)+\]"
# A class, perhaps twice, and then + or {n,}. Only around \w do word boundaries change nothing.
_RUNS = re.compile(
    rf"(?:\(\?u\))?(?P<edge>\\b(?=\\w))?(?P<letters>{_CLASS})(?P<again>(?P=letters))?"
    r"(?:\+|\{(?P<least>[1-9][0-9]?),\})(?(edge)(?:\\b)?)"
)


class Runs(NamedTuple):
    """Tokens that are whole runs of at least `least` characters of a class."""

    letters: str = r"\w"
    least: int = 2

    @classmethod
    def of(cls, pattern: str) -> "Runs | None":
        """The runs that a regular expression matches, if it is of that simple form."""
        found = _RUNS.fullmatch(pattern)
        return found and cls(found["letters"], int(found["least"] or 1) + bool(found["again"]))


def split(
    documents: Strings,
    *,
    lowercase: bool,
    cjk_bigrams: bool = False,
    keep_marks: bool = False,
    runs: Runs = Runs(),  # noqa: B008
) -> tuple[Strings, Vector]:
    """All tokens in order, and the number of each document's first one, with their count last."""
    text = Utf8.of(documents)
    content = text.data[text.offsets[0] : text.offsets[-1]]
    is_ascii = content.max(initial=0) < 128
    if keep_marks and not is_ascii:
        documents = _changed(documents, _COMPOSABLE, partial(unicodedata.normalize, "NFC"))
    if lowercase and not is_ascii:
        documents = _changed(documents, f"[{_IRREGULAR}]", str.lower)
    text = Utf8.of(documents)
    # A character of three bytes may stand in two bigrams. Pages that stay unused cost nothing.
    n_bytes = text.offsets[-1] - text.offsets[0]
    most = (n_bytes + len(documents)) // 2
    tokens = Utf8(np.empty(most + 2, np.int64), np.empty(2 * n_bytes + 8, np.uint8))
    size = 128 if is_ascii else sys.maxunicode + 1
    table = _table(size, runs.letters, lowercase, cjk_bigrams, keep_marks)
    starts = _split(*text, table, runs.least, *tokens)
    offsets = tokens.offsets[: starts[-1] + 1]
    return Utf8(offsets, tokens.data[: offsets[-1]]).strings(), starts


def _changed(documents: Strings, pattern: str, change: Callable[[str], str]) -> Strings:
    """The documents, of which Python has changed those that match a pattern."""
    found = pc.match_substring_regex(documents, pattern)
    changed = list(map(change, documents.filter(found).to_pylist()))
    if not changed:
        return documents
    return pc.replace_with_mask(documents, found, pa.array(changed, documents.type))


@lru_cache(8)
def _table(size: int, letters: str, lowercase: bool, cjk_bigrams: bool, keep_marks: bool) -> Vector:
    codes = np.arange(size, dtype="<u4")
    kinds = np.zeros(size, np.uint32)
    for run in re.finditer(f"{letters}+", codes.tobytes().decode("utf-32-le", "surrogatepass")):
        kinds[run.start() : run.end()] = _LETTER
    for first, last in _WITHOUT_SPACES if cjk_bigrams else ():
        kinds[first : last + 1] *= _IDEOGRAPH
    if keep_marks and size > 128:
        points = chain(*_PLANES_WITH_MARKS)
        kinds[[code for code in points if unicodedata.category(chr(code))[0] == "M"]] = _MARK
    if lowercase:
        codes[np.isin(codes, list(map(ord, _IRREGULAR)))] = 0
        lowered = codes.tobytes().decode("utf-32-le", "surrogatepass").lower()
        codes = np.frombuffer(lowered.encode("utf-32-le", "surrogatepass"), "<u4")
    return codes | (kinds[codes] << _KIND_SHIFT)


@kernel
def _split(
    offsets: Vector, data: Vector, table: Vector, least: int, ends: Vector, output: Vector
) -> Vector:
    starts = np.zeros(len(offsets), np.int64)
    n_tokens = ends[0] = end = 0
    for document in range(len(offsets) - 1):
        position, stop = offsets[document], offsets[document + 1]
        while position < stop:
            entry, position = _next(data, position, table)
            kind = entry >> _KIND_SHIFT
            if kind == _LETTER:
                end, length = _put(entry, output, end), 1
                while position < stop:
                    entry, after = _next(data, position, table)
                    if not _LETTER <= entry >> _KIND_SHIFT <= _MARK:
                        break
                    end, position, length = _put(entry, output, end), after, length + 1
                n_tokens += length >= least
                ends[n_tokens] = end = end if length >= least else ends[n_tokens]
            elif kind == _IDEOGRAPH:
                before = n_tokens
                while position < stop:
                    following, after = _next(data, position, table)
                    if following >> _KIND_SHIFT != _IDEOGRAPH:
                        break
                    n_tokens += 1
                    ends[n_tokens] = end = _put(following, output, _put(entry, output, end))
                    entry, position = following, after
                if n_tokens == before:
                    n_tokens += 1
                    ends[n_tokens] = end = _put(entry, output, end)
        starts[document + 1] = n_tokens
    return starts


@inlined
def _next(data: Vector, position: int, table: Vector) -> tuple[int, int]:
    """The table's entry for the character at a position of valid UTF-8, and the next position."""
    lead = data[np.uint64(position)]
    if lead < 0x80:
        return np.int64(table[lead]), position + 1  # type: ignore[return-value]
    length = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    code = lead & (0x7F >> length)
    for k in range(1, length):
        code = code << 6 | data[position + k] & 0x3F
    return np.int64(table[code]), position + length  # type: ignore[return-value]


@inlined
def _put(entry: int, output: Vector, end: int) -> int:
    """Write an entry's character as UTF-8, and return the new end."""
    code = entry & _CODE_MASK
    if code < 0x80:
        output[np.uint64(end)] = code
        return end + 1
    length = 2 if code < 0x800 else 3 if code < 0x10000 else 4
    for k in range(length - 1, 0, -1):
        output[end + k] = 0x80 | code & 0x3F
        code >>= 6
    output[end] = (0xF00 >> length) & 0xFF | code
    return end + length
