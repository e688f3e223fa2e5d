"""Numbers, lists and users' text, as people read them."""

import difflib
from collections.abc import Iterable
from numbers import Number
from typing import Any

_MOST_ITEMS = 12


def number(value: float) -> str:
    """About four digits, with no exponent at everyday sizes."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"


def as_typed(value: Any) -> str:
    """A parameter's value in a few characters. An array or a long list is just "given"."""
    if isinstance(value, list | tuple) and len(value) <= _MOST_ITEMS:
        return ",".join(map(as_typed, value))
    return shortened(str(value), 200) if isinstance(value, str | Number | None) else "given"


def shortened(text: str, most: int) -> str:
    """The text, or its start."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def printable(text: str) -> str:
    """Text with control characters spelt out, so that none can steer a terminal or break a page."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A sentence with the nearest of the known names, or with all if none is near."""
    names = list(known)
    for near in difflib.get_close_matches(wrong.lower(), names, 1):
        return f"Did you mean {near}?"
    return f"Choose from {', '.join(names)}."
