"""The one way that kernels are compiled."""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import platformdirs

from dunsup.numerics import notice

Function = TypeVar("Function", bound=Callable[..., Any])

_DEFINES_KERNELS = re.compile(rb"^@(kernel|inlined|intrinsic)", re.MULTILINE)

notice.listen()


def kernel(function: Function) -> Function:
    """Compile `function` on first use: serial, free of the GIL, and cached on disk.

    A kernel may call kernels of its own folder and of `numerics`. Hand tasks a plain function
    that calls it, since a pickled kernel loses its cache.
    """
    folder = cache_folder(Path(function.__code__.co_filename).parent)
    # Numba reads this setting once, when it decorates, so the user's own kernels never see ours.
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
    try:
        return numba.njit(function, nogil=True, error_model="numpy", cache=bool(folder))
    finally:
        numba.config.CACHE_DIR = users_folder


def inlined(function: Function) -> Function:
    """Compile a small part of a kernel, whose code is put in the place of each call."""
    return numba.njit(
        function, error_model="numpy", forceinline=True, no_cpython_wrapper=True, _nrt=False
    )


@cache
def cache_folder(family: Path) -> str:
    """A private folder named after all code that the family's kernels can call, or ""."""
    # Numba checks only a kernel's own file, and would keep running an edited helper's old code.
    files = sorted({*family.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    sources = filter(_DEFINES_KERNELS.search, (file.read_bytes() for file in files))
    digest = hashlib.sha256(b"".join(sources) + Path(__file__).read_bytes()).hexdigest()
    root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir()) / "dunsup-kernels"
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return ""
    # What is cached is run, so no other user may have made the folder or be able to write in it.
    status = root.stat()
    is_own = os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return str(root / digest[:16]) if is_own and os.access(root, os.W_OK) else ""
