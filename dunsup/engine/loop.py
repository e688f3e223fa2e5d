"""The one loop of every iterative fit: convergence, progress and checkpoints."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Generic, NamedTuple, TypeVar, get_type_hints

from dunsup.engine import progress
from dunsup.engine.checkpoint import current_checkpoint

State = TypeVar("State")

# Starts that reach one optimum number its parts differently, and rounding must not choose.
_SAME_LOSS = 1e-6

_outer_path: ContextVar[str] = ContextVar("outer_path", default="")


class Outcome(NamedTuple, Generic[State]):
    """How a loop ended."""

    state: State
    n_iter: int
    converged: bool


def iterate(
    name: str,
    kind: type[State],
    start: Callable[[], State],
    step: Callable[[State], State],
    *,
    max_iter: int,
    until: Callable[[State, State], bool] | None = None,
) -> Outcome[State]:
    """Take up to `max_iter` steps from `start()`, or fewer if `until(before, after)` holds.

    The state is a `kind`: a named tuple of arrays, scalars and such tuples. It must hold all that
    the next step depends on, since a resumed fit has nothing else and does not call `start`.
    `start` and `step` may run loops of their own, under names that differ from each other.
    """
    path = f"{_outer_path.get()}/{name}"
    checkpoint = current_checkpoint()
    token = _outer_path.set(path)
    try:
        if checkpoint and (saved := checkpoint.loops.get(path)):
            state, n_iter, converged = (
                _build(kind, saved["state"]),
                saved["n_iter"],
                saved["converged"],
            )
        else:
            state, n_iter, converged = start(), 0, False
            if checkpoint:
                checkpoint.update(path, state=_fields(state), n_iter=0, converged=False)
        with progress.stage(name, "iterations", max_iter, n_iter) as advance:
            while n_iter < max_iter and not converged:
                before, state = state, step(state)
                n_iter, converged = n_iter + 1, bool(until and until(before, state))
                if checkpoint:
                    checkpoint.update(
                        path, state=_fields(state), n_iter=n_iter, converged=converged
                    )
                if advance:
                    advance()
    finally:
        _outer_path.reset(token)
    return Outcome(state, n_iter, converged)


def best_of(n_starts: int, kind: type[State], run: Callable[[int], State]) -> State:
    """The first of the results `run(0)`, `run(1)`, ... with the least `loss`, a field of `kind`."""
    if n_starts == 1:
        return run(0)

    def step(so_far: _Starts) -> _Starts:
        result: Any = run(so_far.n_done)
        least = so_far.best["loss"] if so_far.best else None
        is_best = least is None or result.loss < least - _SAME_LOSS * abs(least)
        return _Starts(so_far.n_done + 1, _fields(result) if is_best else so_far.best)

    outcome = iterate("starts", _Starts, lambda: _Starts(0, None), step, max_iter=n_starts)
    return _build(kind, outcome.state.best)


class _Starts(NamedTuple):
    n_done: int
    best: dict[str, Any] | None


def _fields(state: Any) -> Any:
    if not hasattr(state, "_fields"):
        return state
    return {name: _fields(value) for name, value in state._asdict().items()}


def _build(kind: Any, fields: Any) -> Any:
    if not hasattr(kind, "_fields"):
        return fields
    return kind(**{name: _build(hint, fields[name]) for name, hint in get_type_hints(kind).items()})
