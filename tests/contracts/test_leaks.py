"""Memory stays flat: over 100,000 calls in all, a third each forward, backward and refused."""

import contextlib
import ctypes
import gc
import itertools
import sys

import pytest
import torch

from tests.support.checks import as_function_of, tensors_in
from tests.support.table import OPERATORS, for_each_operator
from tests.support.tensors import Maker

ROUNDS = 100_000 // (3 * sum(not op.is_alias for op in OPERATORS)) + 1


class MallocInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (
        ("before", ctypes.c_size_t * 4),
        ("hblkhd", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("uordblks", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


def bytes_in_use():
    """What malloc has handed out, and at least 16 bytes for each of Python's small objects."""
    mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None)
    if mallinfo is None:
        pytest.skip("needs glibc 2.33")
    mallinfo.restype = MallocInfo
    info = mallinfo()
    return info.uordblks + info.hblkhd + 16 * sys.getallocatedblocks()


def growth_per_round(one_round):
    """In bytes. Caches fill once, but a leak shows in each quarter of the rounds."""
    levels = [bytes_in_use()]
    # Only a full collection empties Python's free lists, and freezing makes one cheap.
    gc.freeze()
    try:
        for _ in range(4):
            for _ in range(ROUNDS // 4 + 1):
                one_round()
            gc.collect()
            levels.append(bytes_in_use())
    finally:
        gc.unfreeze()
    return min(b - a for a, b in itertools.pairwise(levels)) / (ROUNDS // 4 + 1)


@for_each_operator(lambda op: not op.is_alias)
def test_memory_stays_flat(op):
    sample = op.samples.typical(Maker(op.default_dtype), 4, 5)
    function, (*others, last) = as_function_of(op.function, sample)
    tracked = last.detach().requires_grad_(last.is_floating_point())
    unsupported = last.to(torch.float8_e5m2)

    def one_round():
        function(*others, last)
        with contextlib.suppress(*[NotImplementedError] * op.refuses_gradients):
            output = tensors_in(function(*others, tracked))[0]
        if op.differentiable:
            output.backward(output)
        with contextlib.suppress(TypeError):
            function(*others, unsupported)
            pytest.fail("float8 was accepted")

    assert growth_per_round(one_round) < 8


def test_the_smallest_leak_would_show():
    malloc = ctypes.CDLL(None).malloc
    assert growth_per_round(lambda: malloc(1)) >= 8
