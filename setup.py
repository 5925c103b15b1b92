"""Builds the operator library, which has no Python symbols and so also loads in a C++ program."""

import hashlib
import platform
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from setuptools import Extension, setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

ROOT = Path(__file__).resolve().parent

COMPILE_FLAGS = [
    "-std=c++20",
    "-O3",
    "-g0",
    "-fvisibility=hidden",
    "-Wall",
    # Floating-point arithmetic stays IEEE. These only let more of it vectorise.
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-fno-trapping-math",
]

# The loops in csrc/cpu/simd are compiled for the baseline and for each of these.
AVX2_FLAGS = ["-mavx2", "-mfma", "-mf16c", "-mbmi2"]
X86_INSTRUCTION_SETS = {
    "kAvx2": AVX2_FLAGS,
    "kAvx512": [*AVX2_FLAGS, "-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq"],
}


def files(pattern: str) -> list[str]:
    return sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob(pattern))


def openmp_flags() -> list[str]:
    """Without these at::parallel_for is silently serial. Apple's Clang does not take them."""
    return ["-fopenmp"] if torch.backends.openmp.is_available() and sys.platform == "linux" else []


def library() -> Extension:
    extension: Extension = CppExtension(
        "evox_ops._C",
        sources=files("csrc/ops/*.cpp") + files("csrc/cpu/*.cpp"),
        depends=[*files("csrc/**/*.h"), "setup.py"],
        include_dirs=[str(ROOT / "csrc")],
        extra_compile_args={"cxx": COMPILE_FLAGS + openmp_flags()},
        extra_link_args=openmp_flags(),
        # Leaves out libtorch_python.
        py_limited_api=True,
    )
    return extension


class Build(BuildExtension):
    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, no_python_abi_suffix=True, **kwargs)

    def build_extension(self, ext: Extension) -> None:
        # Ninja knows what is stale, which setuptools does not after a change of torch.
        self.force = True
        # The wider sets are linked last, so that of an inline function's copies the linker keeps
        # the baseline's.
        ext.extra_objects = self.compile_instruction_sets()
        super().build_extension(ext)

    def compile_instruction_sets(self) -> list[str]:
        sets: dict[str, list[str]] = {"kBaseline": []}
        if platform.machine().lower() in ("x86_64", "amd64"):
            sets |= X86_INSTRUCTION_SETS

        def compile_set(name: str) -> list[str]:
            objects: list[str] = self.compiler.compile(
                files("csrc/cpu/simd/*.cpp"),
                output_dir=str(Path(self.build_temp, name)),
                include_dirs=[str(ROOT / "csrc")],
                extra_postargs=[*COMPILE_FLAGS, *sets[name], f"-DEVOX_ISA={name}"],
            )
            return objects

        # Side by side, since after an edit each has just one file to compile.
        with ThreadPoolExecutor() as pool:
            return [path for objects in pool.map(compile_set, sets) for path in objects]

    def run(self) -> None:
        super().run()
        # Python reads this before it loads the library.
        digest = hashlib.sha256()
        for source in files("csrc/**/*.*") + files("evox_ops/_vmap.py"):
            digest.update((ROOT / source).read_bytes())
        record = {
            "VERSION": self.distribution.get_version(),
            "TORCH": str(torch.__version__),
            "SOURCE_HASH": digest.hexdigest()[:16],
        }
        Path(self.get_ext_fullpath("evox_ops._C")).with_name("_build_record.py").write_text(
            '"""Written by setup.py."""\n\n'
            + "".join(f"{name} = {value!r}\n" for name, value in record.items())
        )


setup(ext_modules=[library()], cmdclass={"build_ext": Build})
