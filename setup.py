"""Builds the operator library, which has no Python symbols and so also loads in a C++ program, and
the module that gives Python a short way into it.

The CUDA kernels are built if torch has CUDA and nvcc is found. EVOX_OPS_CUDA=1 insists on them,
and EVOX_OPS_CUDA=0 leaves them out.
"""

import hashlib
import os
import re
import shlex
import sys
import sysconfig
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import torch
from setuptools import Extension, setup
from torch.utils import cpp_extension
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

sys.path.insert(0, str(Path(__file__).resolve().with_name("tools")))

import cuda_toolkit
import kernels
import sources
from progress import Progress

ROOT = sources.ROOT

LIBRARY, ENTRY = "evox_ops._C", "evox_ops._entry"

OLDEST_TORCH = "2.11"
TORCH_MINOR = ".".join(torch.__version__.split(".")[:2])

# Without the macro, some of torch's headers include every ATen operator.
CXX_FLAGS = [*kernels.COMPILE_FLAGS, "-DAT_PER_OPERATOR_HEADERS"]
# A small call makes many short calls, which these keep from going through a table.
CXX_FLAGS += ["-fvisibility-inlines-hidden", "-fno-plt"]
CXX_FLAGS += shlex.split(os.environ.get("EVOX_OPS_CXXFLAGS", ""))
NVCC_FLAGS = [
    "-std=c++20",
    "-O3",
    "-Xcompiler=-fvisibility=hidden,-Werror=switch",
    # By default, a call of a host function from device code is only warned of, and then dropped.
    "-Werror=cross-execution-space-call",
    "--diag-error=20011,20013,20014,20015",
]


def torch_requirement() -> str:
    """Torch keeps its C++ interface only within a minor version, so a build needs that one."""
    if "sdist" in sys.argv:
        return f"torch>={OLDEST_TORCH}"
    if torch.torch_version.TorchVersion(TORCH_MINOR) < OLDEST_TORCH:
        sys.exit(f"evox_ops: torch is {torch.__version__}, expected {OLDEST_TORCH} or later")
    return f"torch=={TORCH_MINOR}.*"


CUDA_VERSION = cuda_toolkit.choose_version()


def library() -> Extension:
    if CUDA_VERSION:
        cuda_toolkit.prepare()
    make: Callable[..., Extension] = CUDAExtension if CUDA_VERSION else CppExtension
    return make(
        LIBRARY,
        sources=sources.OPS + (sources.CUDA if CUDA_VERSION else []),
        depends=sources.under("csrc"),
        include_dirs=[str(ROOT / "csrc")],
        define_macros=[("EVOX_WITH_CUDA", None)] if CUDA_VERSION else [],
        extra_compile_args={"cxx": CXX_FLAGS, "nvcc": NVCC_FLAGS},
        # Leaves out libtorch_python.
        py_limited_api=True,
    )


def entry() -> list[Extension]:
    """The package works without it."""
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        print("evox_ops: found no Python.h, so small calls will be slower", file=sys.stderr)
        return []
    make: Callable[..., Extension] = CppExtension
    options = {"include_dirs": [str(ROOT / "csrc")], "extra_compile_args": {"cxx": [*CXX_FLAGS]}}
    return [make(ENTRY, sources=sources.ENTRY, **options)]


class Build(BuildExtension):
    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, no_python_abi_suffix=True, **kwargs)
        if not self.use_ninja:
            sys.exit(
                "evox_ops: found no ninja on PATH, which the build needs (`pip install ninja`)"
            )

    def get_ext_filename(self, ext_name: str) -> str:
        """The entry suits only one Python, so its name says which."""
        path = Path(super().get_ext_filename(ext_name))  # type: ignore[no-untyped-call]
        is_entry = ext_name in (ENTRY, ENTRY.rpartition(".")[2])
        return str(path.with_suffix(sysconfig.get_config_var("EXT_SUFFIX")) if is_entry else path)

    def build_extension(self, ext: Extension) -> None:
        # Ninja knows what is stale, which setuptools does not after a change of torch.
        self.force = True
        if ext.name == LIBRARY:
            ext.sources = sources.units() + [s for s in ext.sources if s not in sources.OPS]
            ext.extra_objects = kernels.write_ninja_file()
            self.compile_and_link(ext, kernels.FOLDER)
        else:
            # Ninja forgets what the build file in its folder does not list.
            with mock.patch.object(self, "build_temp", str(Path(self.build_temp, "entry"))):
                self.compile_and_link(ext)

    def compile_and_link(self, ext: Extension, *other_ninja_folders: Path) -> None:
        self.drop_interpreters_rpath()
        progress = Progress()

        # In place of torch's own, which prints every command. The link follows it.
        def run_ninja(build_directory: str, *_: object, **__: object) -> None:
            with ThreadPoolExecutor() as pool:
                list(pool.map(progress.run_ninja, [build_directory, *other_ninja_folders]))

        with mock.patch.object(cpp_extension, "_run_ninja_build", run_ninja):
            super().build_extension(ext)

    def drop_interpreters_rpath(self) -> None:
        """Some Pythons link in the path of their own folder, which a wheel must not carry."""
        own = re.findall(r"-Wl,-rpath\S+", sysconfig.get_config_var("LDSHARED") or "")
        for linker in (self.compiler.linker_so, self.compiler.linker_so_cxx):
            linker[:] = [argument for argument in linker if argument not in own]

    def run(self) -> None:
        super().run()
        # Python reads this before it loads the library.
        digest = hashlib.sha256()
        for source in sources.HASHED:
            digest.update((ROOT / source).read_bytes())
        record = {
            "VERSION": self.distribution.get_version(),
            "TORCH": str(torch.__version__),
            "CUDA": CUDA_VERSION,
            "SOURCE_HASH": digest.hexdigest()[:16],
        }
        Path(self.get_ext_fullpath(LIBRARY)).with_name("_build_record.py").write_text(
            '"""Written by setup.py."""\n\n'
            + "".join(f"{name} = {value!r}\n" for name, value in record.items())
        )


setup(
    install_requires=[torch_requirement()],
    ext_modules=[library(), *entry()],
    cmdclass={"build_ext": Build},
)
