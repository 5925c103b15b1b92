"""Loads the compiled library, and says how it was built."""

import warnings
from pathlib import Path
from typing import TypedDict

import torch


def _needs_build(problem: str) -> ImportError:
    from .rebuild import rebuild_command

    return ImportError(f"evox_ops {problem}. To build it for this torch, run:\n{rebuild_command()}")


try:
    from .. import _build_record
except ImportError:
    raise _needs_build("has not been built") from None


class BuildInfo(TypedDict):
    """What `build_info` returns."""

    version: str
    torch: str
    instruction_set: str
    openmp: bool
    cuda: str | None


def build_info() -> BuildInfo:
    """Describe this build.

    Returns:
        A dict of `version`; `torch`, the version that it was built for; `instruction_set`, the one
        in use ("baseline", "avx2" or "avx512"); `openmp`, whether the CPU kernels can use threads;
        and `cuda`, the CUDA version of its GPU kernels, or None if it has none.

    >>> sorted(build_info())
    ['cuda', 'instruction_set', 'openmp', 'torch', 'version']
    """
    instruction_set, openmp = ops._cpu_info()
    return {
        "version": _build_record.VERSION,
        "torch": _build_record.TORCH,
        "instruction_set": instruction_set,
        "openmp": openmp,
        "cuda": _build_record.CUDA,
    }


def library_path() -> str:
    """The absolute path of the shared library, which a C++ program loads to get the operators.

    >>> library_path().endswith("_C.so")
    True
    """
    return str(Path(__file__).resolve().parents[1] / "_C.so")


def _leading(version: str | None, count: int) -> list[str]:
    return (version or "").split(".")[:count]


def _load() -> None:
    built = f"was built for torch {_build_record.TORCH}"
    installed = f"torch {torch.__version__}"
    # Torch keeps its C++ interface only within a minor version.
    if _leading(_build_record.TORCH, 2) != _leading(torch.__version__, 2):
        raise _needs_build(f"{built}, but {installed} is installed")
    if _build_record.CUDA and _leading(_build_record.CUDA, 1) != _leading(torch.version.cuda, 1):
        has = f"CUDA {torch.version.cuda}" if torch.version.cuda else "no CUDA"
        raise _needs_build(f"{built} with CUDA {_build_record.CUDA}, but {installed} has {has}")
    try:
        torch.ops.load_library(library_path())
    except OSError as error:
        # Nightly builds of one minor version differ too.
        raise _needs_build(f"{built}, and its library does not load in {installed}") from error
    # The compile cache on disk would otherwise keep what another build's composites traced to.
    torch.compiler.config.cache_key_tag += f"evox_ops-{_build_record.SOURCE_HASH}"


_load()
ops = torch.ops.evox_ops

# It lasts as long as this object does.
_LIBRARY = torch.library.Library("evox_ops", "FRAGMENT")
_LIBRARY.impl("_warn", lambda message: warnings.warn(message, stacklevel=1), "BackendSelect")
