"""Reads the code that Inductor generates."""

import math
import re

from torch._inductor.utils import run_and_get_code


def generated_code(call):
    """What `call()` returns, and all the code that Inductor makes or loads meanwhile."""
    result, sources = run_and_get_code(call)
    return result, "\n".join(sources)


def kernel_calls(code):
    """The names of our operators that it calls."""
    return re.findall(r"(?m)^[^#\n]*= torch\.ops\.evox_ops\.(\w+)", code)


def buffers(code):
    """The element count and the dtype's name of each that it allocates. Sizes must be static."""
    found = re.findall(r"= empty_strided_\w+\(\(([\d, ]*)\), \(.*?\), torch\.(\w+)\)", code)
    return [(math.prod(map(int, re.findall(r"\d+", sizes))), dtype) for sizes, dtype in found]
