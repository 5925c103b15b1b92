"""The one listing of the sources. `python tools/sources.py NAME [ARGUMENT]` prints a list."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_CXX = (".h", ".cpp", ".cu")


def under(*folders: str, suffixes: tuple[str, ...] = _CXX) -> list[str]:
    """At any depth, and relative to the root."""
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    return sorted(
        path.relative_to(ROOT).as_posix() for path in paths if path.name.endswith(suffixes)
    )


# Compiled once for each instruction set.
SIMD = under("csrc/cpu", suffixes=(".simd.cpp",))
CPU = [source for source in under("csrc/cpu", suffixes=(".cpp",)) if source not in SIMD]
_CUDA_RUNTIME = "csrc/ops/runtime/cuda.cpp"
OPS = [source for source in under("csrc/ops", suffixes=(".cpp",)) if source != _CUDA_RUNTIME]
CUDA = [*under("csrc/cuda", suffixes=(".cu",)), _CUDA_RUNTIME]
# The others need the CUDA toolkit.
CUDA_ON_HOST = [s for s in CUDA if not s.endswith(("radix_sort.cu", "runtime/cuda.cpp"))]
ENTRY = under("csrc/python", suffixes=(".cpp",))
# All that decides what an operator traces to.
HASHED = [
    *under("csrc"),
    *(s for s in under("evox_ops", suffixes=(".py",)) if s != "evox_ops/_build_record.py"),
]
LINTED = under("csrc", "tests", "examples")


def _has_avx512_loops(source: str) -> bool:
    """Its header says so; see csrc/cpu/base/isa.h."""
    header = re.findall(r'#include "(.*loops.h|.*block.h)"', (ROOT / source).read_text())[0]
    return "Isa = Isa::kAvx512" in (ROOT / "csrc" / header).read_text()


def objects(folder: str) -> dict[str, str]:
    """The CPU kernels' sources, by the names of their objects under build/kernels.

    The folder is "shared" or an instruction set.
    """
    return {
        f"{folder}/{source.removeprefix('csrc/cpu/').removesuffix('.cpp')}.o": source
        for source in (CPU if folder == "shared" else SIMD)
        if folder != "kAvx512" or _has_avx512_loops(source)
    }


def units() -> list[str]:
    """Writes a file for each folder of csrc/ops that includes all its sources, and lists those.

    Torch's headers take longer to compile than a family's own code does.
    """
    written = []
    for folder in sorted({Path(source).parent for source in OPS}):
        members = [source for source in OPS if Path(source).parent == folder]
        text = "".join(f'#include "{source.removeprefix("csrc/")}"\n' for source in members)
        unit = ROOT / "build/units" / f"{folder.name}.cpp"
        unit.parent.mkdir(parents=True, exist_ok=True)
        if not unit.exists() or unit.read_text() != text:
            unit.write_text(text)
        written.append(unit.relative_to(ROOT).as_posix())
    return written


def tidied() -> list[str]:
    """The units stand for their members, and clang-tidy has no CUDA toolkit."""
    others = under("tests", "examples", suffixes=(".cpp",))
    return [*units(), *SIMD, *CPU, *CUDA_ON_HOST, *ENTRY, *others]


if __name__ == "__main__":
    listing = globals()[sys.argv[1]]
    print(*(listing(*sys.argv[2:]) if callable(listing) else listing))
