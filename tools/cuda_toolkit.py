"""Whether the build has CUDA kernels, with which toolkit, and for which GPUs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import torch
from torch.utils import cpp_extension


def ask_nvcc(*arguments: str) -> str:
    """What torch's choice of nvcc prints, or nothing if there is none."""
    nvcc = Path(cpp_extension.CUDA_HOME or "", "bin", "nvcc")
    if cpp_extension.CUDA_HOME is None or not nvcc.is_file():
        return ""
    return subprocess.check_output([nvcc, *arguments], stderr=subprocess.STDOUT, text=True)


def choose_version() -> str | None:
    """The version of the toolkit that builds the CUDA kernels, or None to leave them out."""
    switch = os.environ.get("EVOX_OPS_CUDA", "")
    if switch not in ("", "0", "1"):
        sys.exit(f"evox_ops: EVOX_OPS_CUDA is {switch!r}, expected 0 or 1")
    if switch == "0":
        return None
    if not torch.version.cuda:
        problem = f"torch {torch.__version__} has no CUDA"
    elif not (release := re.search(r"release ([\d.]+)", ask_nvcc("--version"))):
        problem = "nvcc was not found (put it on PATH, or set CUDA_HOME)"
    elif release[1].split(".")[0] != torch.version.cuda.split(".")[0]:
        problem = f"nvcc is for CUDA {release[1]} and torch for CUDA {torch.version.cuda}"
    else:
        return release[1]
    if switch == "1":
        sys.exit(f"evox_ops: EVOX_OPS_CUDA is 1, but {problem}")
    if torch.version.cuda:
        print(f"evox_ops: building for the CPU only, since {problem}", file=sys.stderr)
    return None


def architectures(of_torch: str, of_nvcc: str) -> str:
    """Those in both lists, as TORCH_CUDA_ARCH_LIST. Newer GPUs compile the last one's PTX."""
    first, second = (set(re.findall(r"sm_(\d+)(\d)", names)) for names in (of_torch, of_nvcc))
    return ";".join(sorted(map(".".join, first & second), key=float)) + "+PTX"


def prepare() -> None:
    """Settles the two things that torch cannot always find out."""
    # Torch looks for the toolkit around nvcc, which may be only a script that calls the real one.
    has_headers = Path(cpp_extension.CUDA_HOME or "", "include", "cuda_runtime_api.h").is_file()
    top = re.search(r"^#\$ TOP=(.+)$", ask_nvcc("--dryrun", "-c", "any.cu"), re.MULTILINE)
    if top and not has_headers:
        cpp_extension.CUDA_HOME = os.path.normpath(top[1])
    if not os.environ.get("TORCH_CUDA_ARCH_LIST") and not torch.cuda.is_available():
        # `torch.cuda.get_arch_list` is empty without a GPU.
        target = architectures(torch._C._cuda_getArchFlags() or "", ask_nvcc("--list-gpu-code"))
        os.environ["TORCH_CUDA_ARCH_LIST"] = target
        print(f"evox_ops: found no GPU, so TORCH_CUDA_ARCH_LIST is {target}", file=sys.stderr)
