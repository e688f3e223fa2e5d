"""The columns that a partitioned folder keeps in its folders' names, such as year=2024."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile
from urllib.parse import unquote

import pyarrow as pa

from dunsup.io.files import File

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def keys_of(files: Sequence[File]) -> list[dict[str, pa.Scalar]]:
    """Each file's keys. One is an integer if that loses nothing in any file, and else text."""
    typed = list(map(_typed_keys, files))
    texts = {
        name for keys in typed for name, key in keys.items() if key and not _INTEGER.fullmatch(key)
    }
    return [
        {
            name: pa.scalar(key, pa.string()).cast(pa.string() if name in texts else pa.int64())
            for name, key in keys.items()
        }
        for keys in typed
    ]


def _typed_keys(file: File) -> dict[str, str | None]:
    folders = takewhile(lambda name: "=" in name[1:], reversed(file.path.split("/")[:-1]))
    pairs = (map(unquote, folder.split("=", 1)) for folder in reversed(list(folders)))
    return {name: None if key in ("", _NULL) else key for name, key in pairs}
