"""Lists as they are typed."""

import csv
from pathlib import Path


def items(typed: list[str] | None) -> list[str]:
    """The items of lists that are separated by commas, or that are the lines of an `@file`."""
    found: list[str] = []
    for text in typed or ():
        if not text.startswith("@"):
            found += next(csv.reader([text], skipinitialspace=True), [])
        elif (path := Path(text[1:]).expanduser()).is_file():
            found += path.read_text("utf-8-sig").splitlines()
        else:
            raise FileNotFoundError(f"The list {path} does not exist.")
    return [item.strip() for item in found if item.strip()]
