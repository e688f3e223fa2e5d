"""The keys of a job file, which are the command line's names, and the values that each takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin, get_type_hints

from dunsup.estimator.parameters import alternatives
from dunsup.io.columns import TEXT, ReadOptions
from dunsup.wording import suggestion
from dunsup.workflow.documents import text_options
from dunsup.workflow.labelling.guidance import Guidance
from dunsup.workflow.lists import items
from dunsup.workflow.methods import Option, methods
from dunsup.workflow.running import Run
from dunsup.workflow.steps import Preparation

Keys = Mapping[str, Any]
"""For each key, with underscores, a type or the `Option` of an estimator."""


class Verbatim:
    """The type of a list whose items may hold commas, so that a lone text is one item."""


def _fields(record: type, *left_out: str) -> dict[str, Any]:
    return {name: kind for name, kind in get_type_hints(record).items() if name not in left_out}


READING = _fields(ReadOptions, "n_columns") | {"vocabulary": str}
PREPARING, GUIDING = _fields(Preparation), _fields(Guidance)
FITTING: Keys = {
    "start_from": str,
    "fit_rows": int,
    "vary": Verbatim,
    "scores": Sequence[str],
    "choose": str,
}
"""What the last step takes beside its method's options."""
PATHS = (
    "files",
    "vocabulary",
    "must_link",
    "cannot_link",
    "start_from",
    "model",
    "write",
    "sweep",
    "plot",
    "output",
    "checkpoint",
)


def tables() -> dict[str, Keys]:
    """The keys of each table but the steps."""
    return {
        "input": {"files": Verbatim, **READING, **PREPARING, **GUIDING, **text_options()},
        "output": {"model": str, "write": str, "with": Sequence[str], "sweep": str, "plot": str},
        "report": {"output": str, "title": str},
        "run": _fields(Run, "progress"),
    }


def step_keys(method: Any, *, is_last: bool) -> Keys:
    """The keys of a step of this method."""
    if not isinstance(method, str):
        raise ValueError('Each of the [[steps]] needs a method, as in method = "kmeans".')
    if method not in (known := methods()):
        raise ValueError(f'There is no method "{method}". {suggestion(method, known)}')
    return {"method": str, **known[method].options, **(FITTING if is_last else {})}


def dashed(key: str) -> str:
    return key.replace("_", "-")


def value_of(key: str, kind: Any, given: Any) -> Any:
    """A value of the file as its key takes it. Text means what it would on the command line."""
    if isinstance(kind, Option):  # Building the estimator parses and checks it.
        is_pair = isinstance(given, list) and any(get_origin(k) is tuple for k in kind.kinds)
        return tuple(given) if is_pair else given
    given = TEXT if key == "text" and given is True else given
    kinds = [option for option in alternatives(kind) if option is not type(None)]
    # A name is text before it is a list of one.
    for option in sorted(kinds, key=lambda option: get_origin(option) is Sequence):
        with suppress(ValueError, OverflowError):
            return _as(option, given)
    raise ValueError(f"{dashed(key)} must be {' or '.join(map(_described, kinds))}, not {given!r}.")


def _as(kind: Any, given: Any) -> Any:
    is_plain = type(given) in (str, int, float)
    if kind is Verbatim or get_origin(kind) is Sequence:
        if isinstance(given, list):
            return [_as(str, item) for item in given]
        return [_as(str, given)] if kind is Verbatim else items([_as(str, given)])
    if kind is int and is_plain and float(given).is_integer():
        return int(float(given))
    if kind in (str, float) and is_plain:
        return kind(given)
    if get_origin(kind) is Mapping and isinstance(given, dict):
        return given
    if (kind is bool and isinstance(given, bool)) or (
        is_plain and get_origin(kind) is Literal and given in get_args(kind)
    ):
        return given
    raise ValueError(given)


def _described(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return " or ".join(f'"{word}"' for word in get_args(kind))
    words = {str: "text", int: "an integer", float: "a number", bool: "true or false"}
    return words.get(kind, "a table" if get_origin(kind) is Mapping else "a list of names")
