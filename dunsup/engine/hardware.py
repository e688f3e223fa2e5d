"""What a measurement was made on."""

import platform
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite.binding
from dask.system import CPU_COUNT
from distributed.system import MEMORY_LIMIT


def machine() -> dict[str, Any]:
    """This machine, as far as the process may use it."""
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    return {
        "host": platform.node(),
        "processor": f"{processor} ({llvmlite.binding.get_host_cpu_name()})",
        "cores": CPU_COUNT,
        "memory_bytes": MEMORY_LIMIT,
        "system": f"{platform.system()} {platform.release()}",
    }
