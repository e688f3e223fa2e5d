"""One BLAS thread for each task: the tasks fill the cores, and LAPACK's bits follow its threads."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded before the controller looks.
from threadpoolctl import OpenBLASController, ThreadpoolController

_lock = threading.Lock()
_holders = 0
_callers_limits: Sequence[int] = ()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold the limit. The caller's own comes back when the last holder leaves."""
    global _holders, _callers_limits
    of_process, of_thread = _libraries()
    threads_limits = _swap(of_thread, [1] * len(of_thread))
    with _lock:
        if _holders == 0:
            _callers_limits = _swap(of_process, [1] * len(of_process))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _swap(of_process, _callers_limits)
        _swap(of_thread, threads_limits)


@cache
def _libraries() -> tuple[list[Any], list[Any]]:
    """The libraries that have one limit for the process, and those with one for each thread."""
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    of_thread = [
        library
        for library in libraries
        if library.internal_api == "mkl"
        or (library.internal_api == "openblas" and library.threading_layer == "openmp")
    ]
    return [library for library in libraries if library not in of_thread], of_thread


def _swap(libraries: Sequence[Any], limits: Sequence[int]) -> list[int]:
    before = [library.get_num_threads() for library in libraries]
    for library, limit in zip(libraries, limits, strict=True):
        # threadpoolctl ignores all threads but the first to ask, and ours take turns.
        OpenBLASController.clear_controlling_thread(force=True)
        library.set_num_threads(limit)
        OpenBLASController.clear_controlling_thread()
    return before
