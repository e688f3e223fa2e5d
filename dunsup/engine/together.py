"""Several fits that share their passes over one data set.

Each fit runs as it would alone, in a thread of its own. A pass starts when all of them have asked
for one, and runs all their kernels on a block while it is at hand. Each statistic is merged in its
usual tree, so every fit ends with the bits that it has alone.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, NamedTuple

from dunsup.engine import progress
from dunsup.engine.block import Block
from dunsup.engine.dataset import Dataset, Hints
from dunsup.engine.schedulers import current_scheduler, room_for_hints

_MOST_AT_ONCE = 32


class Fit(NamedTuple):
    """Work on a data set, and the memory that it holds from one pass to the next."""

    run: Callable[[Dataset], Any]
    model_bytes: int
    hint_bytes: int = 0


def together(rows: Dataset, fits: Sequence[Fit]) -> None:
    """Run the fits on cached floats, as many at once as there is memory for.

    A fit that fails between passes stops no other, and the first such error is raised at the end.
    """
    outcomes: list[Future[Any]] = []
    with progress.stage("fitting", "candidates", len(fits)) as advance:
        for wave in _waves(fits):
            outcomes += _run(rows, wave, advance)
    for outcome in outcomes:
        outcome.result()


def _waves(fits: Sequence[Fit]) -> Iterator[list[Fit]]:
    room, hint_room = current_scheduler().memory_limit() // 2, room_for_hints()
    wave: list[Fit] = []
    for fit in fits:
        joined = [*wave, fit]
        # Hints that would find no room alone lose nothing in company.
        hints = sum(each.hint_bytes for each in joined if each.hint_bytes <= hint_room)
        models = sum(each.model_bytes for each in joined)
        if wave and (len(joined) > _MOST_AT_ONCE or hints > hint_room or models > room):
            yield wave
            wave = []
        wave.append(fit)
    if wave:
        yield wave


class _Call(NamedTuple):
    """One fit's part of a pass."""

    kernel: Callable[..., Any]
    args: tuple[Any, ...]
    tags: tuple[str | None, str] | None

    def is_same_as(self, other: _Call) -> bool:
        """Whether the statistics must be equal, as they are for moments or one seed's sample."""
        are_plain = all(isinstance(arg, int | float) for arg in self.args + other.args)
        return are_plain and self == other


class _Request(NamedTuple):
    call: _Call
    scratch: int
    statistic_bytes: int
    answer: Future[Any]


class _Shared(Dataset):
    """The rows as one of the fits sees them."""

    def __init__(self, rows: Dataset, ask: Callable[[_Request], None]) -> None:
        super().__init__(rows.source, rows.schema)
        self._ask = ask

    @contextmanager
    def cached_floats(self) -> Iterator[Dataset]:
        yield self

    def sum(
        self,
        kernel: Callable[..., Any],
        *args: Any,
        hints: Hints | None = None,
        finish: Callable[[Any], Any] | None = None,
        scratch: int = 0,
        statistic_bytes: int = 0,
        allow_empty: bool = False,
    ) -> Any:
        call = _Call(kernel, args, hints.next_tags() if hints else None)
        self._ask(request := _Request(call, scratch, statistic_bytes, Future()))
        statistic = request.answer.result()
        return finish(statistic) if finish else statistic


def _run(rows: Dataset, fits: list[Fit], advance: Callable[[], None] | None) -> list[Future[Any]]:
    asked: list[_Request] = []
    news: SimpleQueue[_Request | None] = SimpleQueue()  # None says that a fit has ended.
    hints, stopped = Hints(), False

    def ask(request: _Request) -> None:
        asked.append(request)
        news.put(request)
        if stopped:
            request.answer.cancel()

    def run(fit: Fit) -> None:
        try:
            with progress.listening():
                fit.run(_Shared(rows, ask))
        finally:
            news.put(None)

    with ThreadPoolExecutor(len(fits), "dunsup-fit") as threads:
        try:
            outcomes = [threads.submit(contextvars.copy_context().run, run, fit) for fit in fits]
            n_running = len(fits)
            while n_running:
                requests = list(filter(None, [news.get() for _ in range(n_running)]))
                for _ in range(n_running - len(requests) if advance else 0):
                    advance()  # type: ignore[misc]
                if n_running := len(requests):
                    answers = _pass(rows, requests, hints)
                    asked.clear()
                    for request, answer in zip(requests, answers, strict=True):
                        request.answer.set_result(answer)
        finally:
            stopped = True  # After an error or Ctrl-C, every fit ends at its next pass.
            for request in asked:
                request.answer.cancel()
    return outcomes


def _pass(rows: Dataset, requests: list[_Request], hints: Hints) -> list[Any]:
    calls: list[_Call] = []
    places = []
    for call, *_ in requests:
        same = (place for place, other in enumerate(calls) if call.is_same_as(other))
        places.append(next(same, len(calls)))
        if places[-1] == len(calls):
            calls.append(call)
    statistics = rows.sum(
        _each_kernel,
        calls,
        hints=hints,
        scratch=sum(request.scratch for request in requests),
        statistic_bytes=sum(request.statistic_bytes for request in requests),
    )
    return [statistics[place] for place in places]


def _each_kernel(
    block: Block, left: tuple[tuple[str, Any], ...] | None, calls: list[_Call]
) -> tuple[Any, Any]:
    """The calls' statistics, and their hints by tag. A hint lasts for one pass."""
    hints: dict[str | None, Any] = dict(left or ())
    statistics, leaving = [], []
    for kernel, args, tags in calls:
        if tags is None:
            statistics.append(kernel(block, *args))
        else:
            statistic, hint = kernel(block, hints.pop(tags[0], None), *args)
            statistics.append(statistic)
            leaving.append((tags[1], hint))
    return tuple(statistics), tuple(leaving)
