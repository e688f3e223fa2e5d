"""Numbers, lists and users' text, as people read them."""

import difflib
from collections.abc import Iterable


def number(value: float) -> str:
    """About four digits, with no exponent at everyday sizes."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def printable(text: str) -> str:
    """Text with control characters spelt out, so that none can steer a terminal or break a page."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A sentence with the nearest of the known names, or with all if none is near."""
    names = list(known)
    for near in difflib.get_close_matches(wrong.lower(), names, 1):
        return f"Did you mean {near}?"
    return f"Choose from {', '.join(names)}."
