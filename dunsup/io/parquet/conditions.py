"""`--where`: a condition on a row, which is parsed and never run as code."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

Bounds: TypeAlias = Mapping[str, tuple[Any, Any]]
"""The least and greatest value of some columns in some rows. Both are None if all are null."""

_TOKEN = re.compile(
    r"""\s*('(?:[^']|'')*'|"[^"]*"|`[^`]*`|[=!<>]=|<>|&&|\|\||[=<>()\[\],&|]|[^\s'"`=!<>()\[\],&|]+)"""
)
_SYNONYMS = {
    "=": "==",
    "<>": "!=",
    "&": "and",
    "&&": "and",
    "|": "or",
    "||": "or",
    "[": "(",
    "]": ")",
}
_OPPOSITES = {"==": "!=", "<": ">=", ">": "<=", "null": "filled"}
_OPPOSITES |= {after: before for before, after in _OPPOSITES.items()}
_FUNCTIONS = {
    "==": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_DEEPEST = 100


class Test(NamedTuple):
    """A column compared with a value. A gap fails every test but that for gaps."""

    name: str
    operator: str
    value: Any = None
    """Text as it was typed, until `typed` has made it a scalar."""

    def tests(self) -> Iterator[Test]:
        yield self

    def negated(self) -> Test:
        return self._replace(operator=_OPPOSITES[self.operator])

    def typed(self, find: Callable[[str], pa.Field]) -> Test:
        field = find(self.name)
        return Test(field.name, self.operator, self.value and _scalar(self.value, field))

    def holds(self, table: pa.Table) -> pa.ChunkedArray:
        column = table[self.name]
        if self.value is not None:
            column = column.cast(self.value.type, safe=False)
        is_gap = pc.is_null(column, nan_is_null=True)
        if self.value is None:
            return is_gap if self.operator == "null" else pc.invert(is_gap)
        passes = pc.call_function(_FUNCTIONS[self.operator], [column, self.value])
        return pc.and_not_kleene(passes, is_gap)

    def may_hold(self, bounds: Bounds) -> bool:
        if self.name not in bounds or self.value is None:
            return True
        (least, most), value = bounds[self.name], self.value.as_py()
        if least is None:
            return False
        return {
            "==": least <= value <= most,
            "!=": not least == value == most,
            "<": least < value,
            "<=": least <= value,
            ">": most > value,
            ">=": most >= value,
        }[self.operator]


class Several(NamedTuple):
    """Conditions of which all must hold, or any."""

    needs_all: bool
    parts: tuple[Any, ...]

    def tests(self) -> Iterator[Test]:
        return (test for part in self.parts for test in part.tests())

    def negated(self) -> Several:
        return Several(not self.needs_all, tuple(part.negated() for part in self.parts))

    def typed(self, find: Callable[[str], pa.Field]) -> Several:
        return self._replace(parts=tuple(part.typed(find) for part in self.parts))

    def holds(self, table: pa.Table) -> pa.ChunkedArray:
        results = (part.holds(table) for part in self.parts)
        return reduce(pc.and_ if self.needs_all else pc.or_, results)

    def may_hold(self, bounds: Bounds) -> bool:
        return (all if self.needs_all else any)(part.may_hold(bounds) for part in self.parts)


Condition: TypeAlias = Test | Several


def parse(text: str) -> Condition:
    """The condition that a text spells, in the manner of SQL or of Python."""
    parser = _Parser(text)
    condition = parser.alternatives()
    parser.expect("")
    return condition


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._depth = text, 0
        self._tokens = ["", *reversed(_TOKEN.findall(text))]
        if text.encode(errors="replace").decode() != text:
            raise self._error("is not UTF-8")
        if stray := _TOKEN.sub("", text).strip():
            raise self._error(f"has a stray {stray[0]}")

    def alternatives(self) -> Condition:
        return Several(
            False, self._each("or", lambda: Several(True, self._each("and", self._term)))
        )

    def expect(self, word: str) -> None:
        if not self._accept(word):
            raise self._unexpected(f'"{word}"' if word else '"and", "or" or the end')

    def _term(self) -> Condition:
        is_negated = False
        while self._accept("not"):
            is_negated = not is_negated
        if self._accept("("):
            self._depth += 1
            if self._depth > _DEEPEST:
                raise self._error("is nested too deeply")
            condition = self.alternatives()
            self.expect(")")
            self._depth -= 1
        else:
            condition = self._test(_unquoted(self._word("a column")))
        return condition.negated() if is_negated else condition

    def _test(self, name: str) -> Condition:
        for operator in filter(self._accept, _FUNCTIONS):
            return Test(name, operator, self._word("a value"))
        if self._accept("is"):
            operator = "filled" if self._accept("not") else "null"
            self.expect("null")
            return Test(name, operator)
        is_negated = self._accept("not")
        if not self._accept("in"):
            raise self._unexpected("==, !=, <, <=, >, >=, in or is null")
        self.expect("(")
        among = Several(False, self._each(",", lambda: Test(name, "==", self._word("a value"))))
        self.expect(")")
        return among.negated() if is_negated else among

    def _each(self, joint: str, part: Callable[[], Condition]) -> tuple[Condition, ...]:
        parts = [part()]
        while self._accept(joint):
            parts.append(part())
        return tuple(parts)

    def _accept(self, word: str) -> bool:
        token = self._tokens[-1].lower()
        if is_next := _SYNONYMS.get(token, token) == word:
            self._tokens.pop()
        return is_next

    def _word(self, what: str) -> str:
        if self._tokens[-1][:1] in "=!<>()[],&|":
            raise self._unexpected(what)
        return self._tokens.pop()

    def _unexpected(self, wanted: str) -> ValueError:
        token = self._tokens[-1]
        return self._error(
            f"needs {wanted} " + (f"in the place of {token}" if token else "at its end")
        )

    def _error(self, problem: str) -> ValueError:
        example = "year >= 2020 and land in ('NO', 'SE')"
        return ValueError(f'--where "{self._text[:200]}" {problem}. An example: "{example}".')


def _unquoted(token: str) -> str:
    if token[0] not in "'\"`":
        return token
    return token[1:-1].replace("''", "'") if token[0] == "'" else token[1:-1]


def _scalar(token: str, field: pa.Field) -> pa.Scalar:
    """A typed value in the column's type, or in a wider one where the value needs that."""
    types, kind = pa.types, field.type
    if token.lower() in ("null", "none", "nan"):
        raise ValueError(
            f'--where finds gaps by "{field.name} is null". Quote {token} if it is text.'
        )
    kind = kind.value_type if types.is_dictionary(kind) else kind
    if kind in (pa.string(), pa.large_string()) and re.fullmatch(r"-?[0-9.]+", token):
        raise ValueError(
            f'--where compares "{field.name}", which holds text, with the number {token}. Write '
            "it in quotes, as it stands in the data."
        )
    kinds = [pa.string() if kind in (pa.string_view(), pa.null()) else kind]
    if types.is_integer(kind) or types.is_decimal(kind):
        kinds.append(pa.float64())
    elif kind == pa.float16():
        kinds = [pa.float32()]
    for kind in kinds:
        try:
            value = pa.scalar(_unquoted(token))
            if types.is_timestamp(kind) and kind.tz and not re.search(r":.*[-+Z]", token):
                return pc.assume_timezone(value.cast(pa.timestamp(kind.unit)), kind.tz)
            return value.cast(kind)
        except pa.ArrowException:
            continue
    raise ValueError(f'--where compares "{field.name}", which holds {field.type}, with {token}.')
