"""Compiling for the processor once, and keeping the result for later runs.

JAX's own persistent cache is one setting for the whole process, which belongs to the user.
"""

import hashlib
import pickle
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import jax
import llvmlite.binding
import optax
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from dunsup.numerics.compiling import cache_folder
from dunsup.storage.locations import whole_file

# Otherwise XLA cuts loops and sums into a piece for each core, and the bits follow the cores.
_OPTIONS: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}

_lock = threading.Lock()


def compiled(function: Callable[..., Any], fixed: Hashable, like: tuple[Any, ...]) -> Any:
    """`partial(function, fixed)` for arguments like these. It uses up the first, if it is JAX's."""
    arrays, structure = jax.tree.flatten(like)
    with _lock:
        return _compiled(function, fixed, structure, tuple((a.shape, a.dtype) for a in arrays))


@lru_cache(64)
def _compiled(function: Any, fixed: Hashable, structure: Any, kinds: tuple[Any, ...]) -> Any:
    device = jax.local_devices(backend="cpu")[0]
    path = _path(f"{function.__name__} {fixed} {structure} {kinds}")
    if path and path.exists():
        with suppress(pickle.UnpicklingError, EOFError, jax.errors.JaxRuntimeError):
            code, takes, gives = pickle.loads(path.read_bytes())
            return deserialize_and_load(code, takes, gives, device.client, [device])
    place = jax.sharding.SingleDeviceSharding(device)
    like = structure.unflatten(jax.ShapeDtypeStruct(*kind, sharding=place) for kind in kinds)
    # Each of these settings holds for this thread and this body only.
    with (
        jax.enable_x64(False),
        jax.disable_jit(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.default_matmul_precision("float32"),
    ):
        lowered = jax.jit(partial(function, fixed), donate_argnums=0).lower(*like)
    try:
        code = lowered.compile(_OPTIONS)
    except jax.errors.JaxRuntimeError:  # XLA does not promise to keep the names of its options.
        code = lowered.compile()
    if path:
        with suppress(OSError):
            path.parent.mkdir(exist_ok=True)
            with whole_file(path) as stream:
                pickle.dump(serialize(code), stream)
    return code


def _path(description: str) -> Path | None:
    """A private file named after all that the compiled code depends on."""
    family = Path(__file__).parent
    if not (folder := cache_folder(family)):
        return None
    processor = llvmlite.binding.get_host_cpu_features().flatten()
    versions = jax.__version__, jax.local_devices(backend="cpu")[0].client.platform_version
    digest = hashlib.sha256(f"{description} {processor} {versions} {optax.__version__}".encode())
    for file in sorted(family.glob("*.py")):
        digest.update(file.read_bytes())
    return Path(folder) / f"{digest.hexdigest()[:32]}.xla"
