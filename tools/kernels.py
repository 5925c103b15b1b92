"""Compiles the CPU kernels. They use no torch, so every build from this tree shares the objects."""

import os
import platform
import shlex
import shutil
import sysconfig

import sources

FOLDER = sources.ROOT / "build/kernels"

COMPILE_FLAGS = [
    "-std=c++20",
    "-O3",
    "-g0",
    "-fvisibility=hidden",
    "-Wall",
    # A new reducer must not build until every switch over the reducers has its case.
    "-Werror=switch",
    # Floating-point arithmetic stays IEEE. These only let more of it vectorise.
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-fno-trapping-math",
]
if "clang" in os.environ.get("CXX", ""):
    # Code that serves both scalars and vectors joins its masks with & and |.
    COMPILE_FLAGS.append("-Wno-bitwise-instead-of-logical")

# csrc/cpu/base/processor.h asks the processor for each of these.
_AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi2"]
_INSTRUCTION_SETS: dict[str, list[str]] = {"kBaseline": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    _INSTRUCTION_SETS["kAvx2"] = _AVX2
    _INSTRUCTION_SETS["kAvx512"] = [*_AVX2, "-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq"]


def write_ninja_file() -> list[str]:
    """Returns the objects in the order to link them.

    The wider sets come last, so that the linker keeps the baseline's copy of an inline function.
    """
    compiler = os.environ.get("CXX") or sysconfig.get_config_var("CXX")
    command = [
        *(["ccache"] if shutil.which("ccache") else []),
        *shlex.split(f"{compiler} {os.environ.get('CXXFLAGS', '')}"),
        *COMPILE_FLAGS,
        *("-fPIC", "-fwrapv", "-I../../csrc"),
    ]
    lines = [
        "rule compile",
        f"  command = {shlex.join(command)} $flags -MMD -MF $out.d -c $in -o $out",
        "  depfile = $out.d",
        "  deps = gcc",
    ]
    folders: dict[str, list[str]] = {"shared": []}
    folders |= {name: [*flags, f"-DEVOX_ISA={name}"] for name, flags in _INSTRUCTION_SETS.items()}
    # Ninja goes in this order, and a slow file that began last would leave the other cores idle.
    for folder, flags in reversed(folders.items()):
        for target, source in sources.objects(folder).items():
            lines += [f"build {target}: compile ../../{source}", f"  flags = {shlex.join(flags)}"]
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / "build.ninja").write_text("\n".join([*lines, ""]))
    return [str(FOLDER / target) for folder in folders for target in sources.objects(folder)]
