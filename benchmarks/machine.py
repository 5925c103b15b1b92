"""Prepares the process for timing, and describes the machine and software that it runs on."""

import os
import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

import evox_ops
from evox_ops._evox.patch.shared_operators import keep_shared_operators_alive

_PEER_PACKAGES = (
    *("numpy", "bottleneck", "numbagg", "polars", "opencv-python-headless", "scipy", "jax"),
    *("moocore", "evox", "evomo", "pymoo", "pygmo", "pymoors", "fcmaes-rust", "evosax"),
)


def prepare(threads: int, on_gpu: bool) -> None:
    """Must run before the peers are imported. NumPy, Bottleneck and SciPy use one thread."""
    torch.set_num_threads(threads)
    keep_shared_operators_alive()
    for pool in ("PJRT_NPROC", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ[pool] = str(threads)
    os.environ["JAX_CPU_ENABLE_ASYNC_DISPATCH"] = "false"  # Spares JAX a hop between threads.
    os.environ.setdefault("JAX_PLATFORMS", "cuda" if on_gpu else "cpu")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Leaves GPU memory for torch.
    # glibc returns freed blocks to the system until it has freed a larger one, up to 32 MiB.
    # Freeing one now keeps a row's page faults from depending on the rows that ran before it.
    torch.empty(31 << 20, dtype=torch.uint8)


def huge_page_mode() -> str | None:
    """Linux's policy for transparent huge pages: "always", "madvise" (on request) or "never"."""
    return _find_in_file("/sys/kernel/mm/transparent_hugepage/enabled", r"\[(\w+)\]")


def describe(threads: int, on_gpu: bool) -> dict[str, Any]:
    return {
        "cpu": _find_in_file("/proc/cpuinfo", r"model name\s*: (.+)") or platform.machine(),
        "gpu": torch.cuda.get_device_name() if on_gpu else None,
        "cores": os.cpu_count(),
        "threads": threads,
        "instruction_set": torch.backends.cpu.get_cpu_capability(),
        "huge_pages": huge_page_mode(),
        "platform": platform.platform(),
        "versions": {
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            **{package: _version(package) for package in _PEER_PACKAGES},
        },
        "evox_ops": evox_ops.build_info(),
    }


def _find_in_file(path: str, pattern: str) -> str | None:
    try:
        match = re.search(pattern, Path(path).read_text())
    except OSError:
        return None
    return match[1] if match else None


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
