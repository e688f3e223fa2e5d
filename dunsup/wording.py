"""Numbers, lists and users' text, as people read them."""

import difflib
from collections.abc import Iterable
from numbers import Number
from typing import Any

_MOST_ITEMS, _NAMES_SHOWN = 12, 16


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


def listed(items: Iterable[str]) -> str:
    """The first few items, and how many follow."""
    items = list(items)
    rest = len(items) - _NAMES_SHOWN
    return ", ".join(items[:_NAMES_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")


def nearest(wrong: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """The known name that a wrong one was most likely meant as, whatever its letter case."""
    by_spelling = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(wrong.casefold(), by_spelling, 1, likeness)
    return by_spelling[near[0]] if near else None


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A sentence with the nearest of the known names, or with all if none is near."""
    names = list(known)
    near = nearest(wrong, names)
    return f"Did you mean {near}?" if near else f"Choose from {', '.join(names)}."
