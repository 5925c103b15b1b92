"""Loads the compiled library, and says how it was built."""

from collections.abc import Callable
from pathlib import Path
from typing import TypedDict, TypeVar

import torch

_REBUILD = "pip install --no-build-isolation --force-reinstall --no-deps <path or URL of evox_ops>"

try:
    from . import _build_record
except ImportError:
    raise ImportError(
        f"evox_ops has not been built. Run `make build` in its checkout, or `{_REBUILD}`."
    ) from None

_Function = TypeVar("_Function", bound=Callable[..., object])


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
    """The absolute path of the shared library, which a C++ program loads to get the operators."""
    return str(Path(__file__).resolve().with_name("_C.so"))


def scripts_as_operator(function: _Function) -> _Function:
    """Make TorchScript compile a call of `function` as a call of the operator of the same name."""
    torch.jit._builtins._register_builtin(function, f"evox_ops::{function.__name__}")
    return function


def _load() -> None:
    # Torch keeps its C++ interface only within a minor version.
    if _build_record.TORCH.split(".")[:2] != torch.__version__.split(".")[:2]:
        raise ImportError(
            f"evox_ops was built for torch {_build_record.TORCH}, but torch {torch.__version__} "
            f"is installed. Rebuild it with `{_REBUILD}`."
        )
    torch.ops.load_library(library_path())
    # The compile cache on disk would otherwise keep what another build's composites traced to.
    torch.compiler.config.cache_key_tag += f"evox_ops-{_build_record.SOURCE_HASH}"


_load()
ops = torch.ops.evox_ops
