"""The controls of the host model, which only the libraries of tools/cuda.mk have."""

import ctypes
import dataclasses
from pathlib import Path

import evox_ops

_library = ctypes.CDLL(str(Path(evox_ops.__file__).with_name("_C.so")))
IS_LOADED = hasattr(_library, "evox_host_run_fault")
CHECKS_RACES = hasattr(ctypes.CDLL(None), "__tsan_acquire")


def _call(name, *arguments):
    function = getattr(_library, f"evox_host_{name}")
    function.restype = ctypes.c_char_p
    return function(*arguments).decode()


def run_fault(name):
    """Runs a kernel of faults.cpp, and returns its error."""
    return _call("run_fault", name.encode())


def ignore_barrier(file, line):
    _library.evox_host_ignore_barrier(file.encode(), line)


@dataclasses.dataclass(frozen=True)
class Launch:
    kernel: str
    threads: int
    # The most times that a thread goes round a loop over memory, or 0 if the kernel does not say.
    rounds: int


@dataclasses.dataclass
class Trace:
    launches: list = dataclasses.field(default_factory=list)
    # The number of bits in each of CUB's sorts.
    radix_sorts: list = dataclasses.field(default_factory=list)
    peak_scratch: int = 0

    def threads_in(self, name):
        """The most threads in a launch whose kernel has `name` in its own, or 0 if none has."""
        return max((each.threads for each in self.launches if name in each.kernel), default=0)


def trace(function):
    """What `function` would do on a GPU. Its kernels do not run."""
    _library.evox_host_start_trace()
    try:
        function()
    finally:
        lines = _call("stop_trace").splitlines()
    result, scratch = Trace(), 0
    for event, *fields in (line.split("\t") for line in lines):
        if event == "launch":
            result.launches.append(Launch(fields[0], *map(int, fields[1:])))
        elif event == "radix_sort":
            result.radix_sorts.append(int(fields[0]))
        else:
            scratch += int(fields[0])
            result.peak_scratch = max(result.peak_scratch, scratch)
    return result
