"""Peers that need help to run at their best."""

import os
from types import ModuleType
from unittest import mock

import threadpoolctl

from dunsup.numerics.simd import LANES_BYTES


def tuned_faiss() -> ModuleType:
    """Import faiss so that its BLAS uses the processor's widest instructions.

    The wheel has an old OpenBLAS of its own, which takes a newer processor for one with SSE only
    and is then several times slower. That is settled at the first import.
    """
    core = {128: "SkylakeX", 64: "Haswell"}.get(LANES_BYTES)
    with mock.patch.dict(os.environ, {"OPENBLAS_CORETYPE": core} if core else {}):
        import faiss
    for library in threadpoolctl.threadpool_info():
        if core and "faiss" in library["filepath"] and library.get("architecture", core) != core:
            raise RuntimeError("faiss was imported before its BLAS could be chosen.")
    return faiss
