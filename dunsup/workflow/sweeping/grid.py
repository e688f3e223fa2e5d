"""Which parameters a sweep varies, and over which values."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import islice, product
from typing import Any, NamedTuple

from dunsup.wording import suggestion
from dunsup.workflow.lists import items
from dunsup.workflow.methods import Method, flag_of

MOST_CANDIDATES = 1000

_TOO_MANY = f"A sweep takes at most {MOST_CANDIDATES:,} candidates. Take larger steps."


class Place(NamedTuple):
    """A parameter of one of a model's steps."""

    step: int
    parameter: str


def place_of(name: str, steps: Sequence[tuple[str, Any]]) -> Place:
    """The parameter `step__name`, by a step's name or method, or the last of a bare name."""
    known: dict[str, Place] = {}
    for index, (step_name, step) in enumerate(steps):
        for parameter in step.get_params(deep=False):
            prefixes = ["", f"{step.method}__", f"{step_name}__"]
            known |= {_plain(prefix + parameter): Place(index, parameter) for prefix in prefixes}
    if _plain(name) not in known:
        methods = " or ".join(step.method for _, step in steps)
        near = suggestion(_plain(name), (k for k in known if ("__" in k) == ("__" in _plain(name))))
        raise ValueError(f'There is no parameter "{name}" of {methods} to vary. {near}')
    return known[_plain(name)]


def combinations(grid: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    """Every combination of the values, with the last parameter changing fastest."""
    if not isinstance(grid, Mapping) or not grid:
        raise ValueError('The grid must name what to vary, as in {"n_clusters": range(2, 21)}.')
    lists = {}
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise ValueError(f"The grid needs a list of values for {name}, not {values!r}.")
        if not (listed := list(islice(values, MOST_CANDIDATES + 1))):
            raise ValueError(f"The grid has no value for {name}.")
        lists[name] = listed
    if math.prod(map(len, lists.values())) > MOST_CANDIDATES:
        raise ValueError(_TOO_MANY)
    return [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]


def typed_grid(
    typed: Sequence[str], steps: Sequence[Any], fixed: Collection[str]
) -> dict[str, list[Any]]:
    """The grid of arguments like `n-clusters=2:20`, `tol=0:1:0.1` and `init=random,k-means++`.

    `fixed` names the parameters of the last step that have been given a value.
    """
    grid: dict[str, list[Any]] = {}
    for argument in typed:
        name, _, values = (part.strip() for part in argument.partition("="))
        if not values:
            raise ValueError(
                f'--vary needs a name and values, as in n-clusters=2:20, not "{argument}".'
            )
        index, parameter = place_of(name, [(step.method, step) for step in steps])
        if index == len(steps) - 1 and parameter in fixed:
            raise ValueError(f"{flag_of(parameter)} is both given and varied. Leave out one.")
        if (option := Method(type(steps[index])).options.get(parameter)) is None:
            raise ValueError(f"{parameter} can be varied only in Python.")
        if (name := _plain(name)) in grid:
            raise ValueError(f"--vary names {name} twice. Separate its values by commas.")
        grid[name] = [option.parse(word) for item in items([values]) for word in _expanded(item)]
    return grid


def _plain(name: str) -> str:
    return name.lstrip("-").replace("-", "_").replace(".", "__")


def _expanded(item: str) -> list[str]:
    """The numbers of `first:last` or `first:last:step`, or else the item itself."""
    if ":" not in item:
        return [item]
    try:
        first, last, *given = map(Decimal, item.split(":"))
        (step,) = given or [Decimal(1)]
        count = math.floor((last - first) / step) + 1
    except (ValueError, ArithmeticError):
        count = 0
    if count < 1 or (count == 1 and first != last):
        raise ValueError(
            f'"{item}" is no range. Write first:last or first:last:step, as in 2:20:2.'
        )
    if count > MOST_CANDIDATES:
        raise ValueError(_TOO_MANY)
    return [format(first + index * step, "f") for index in range(count)]
