import functools

import torch

from tests.support.tensors import DTYPES, INTEGERS, is_strided, limits


def result_type(operands):
    """torch's rule: 0-d tensors outrank numbers, and other tensors outrank both."""
    tensors = [x for x in operands if isinstance(x, torch.Tensor)]
    numbers = [x for x in operands if not isinstance(x, torch.Tensor)]
    result = max(numbers, key=lambda x: [bool, int, float, complex].index(type(x)), default=False)
    for shape in [(), (1,)]:
        dtypes = [x.dtype for x in tensors if (x.ndim == 0) == (shape == ())]
        if dtypes:
            group = torch.empty(shape, dtype=functools.reduce(torch.promote_types, dtypes))
            result = group.to(torch.result_type(group, result))
    return torch.as_tensor(result).dtype


def saturate(x, dtype):
    is_inexact = dtype.is_floating_point or dtype.is_complex
    if isinstance(x, torch.Tensor) and (x.ndim > 0 or is_inexact):
        return x.to(dtype)
    if is_inexact:
        return torch.tensor(x, dtype=torch.promote_types(dtype, torch.float64)).to(dtype)
    lowest, highest = limits(dtype)
    number = x.item() if isinstance(x, torch.Tensor) else x
    return torch.tensor(int(min(max(number, lowest), highest)), dtype=dtype)


def promote(*operands):
    dtype = result_type(operands)
    return [saturate(x, dtype) for x in operands]


def private_promote(operands, ranks):
    def is_taken(x, rank):
        """A Python float counts as the default dtype, whatever holds it."""
        is_number = rank < 0 and x.is_floating_point()
        return is_strided(x) and (x.dtype in DTYPES or x.is_complex() or is_number)

    if not all(map(is_taken, operands, ranks)):
        return operands  # for the operator that follows to refuse

    def stand_in(x, rank):
        example = torch.zeros([1] * (rank > 0), dtype=x.dtype)
        return example.item() if rank < 0 else example

    pairs = list(zip(operands, ranks, strict=True))
    dtype = result_type([stand_in(*pair) for pair in pairs])
    if dtype == torch.int64 and all(x.dtype == torch.bool or rank < 0 for x, rank in pairs):
        dtype = functools.reduce(torch.promote_types, [x.dtype for x in operands])
    if dtype in INTEGERS:
        return [x.long().clamp(*limits(dtype)).to(dtype) for x in operands]
    return [x.to(dtype) for x in operands]


def maximum(a, b):
    a, b = promote(a, b)
    return torch.where(a.isnan() | (a >= b), a, b)


def minimum(a, b):
    a, b = promote(a, b)
    return torch.where(a.isnan() | (a <= b), a, b)


def clamp(a, lb, ub):
    if lb is None:
        return a.clone() if ub is None else minimum(a, ub)
    if ub is None:
        return maximum(a, lb)
    a, lb, ub = promote(a, lb, ub)
    return minimum(maximum(a, lb), ub)


def clip(a):
    return clamp(a, False, True)


def switch(label, values):
    *others, result = promote(*values)
    result = torch.broadcast_tensors(result, label)[0]
    for position, value in reversed(list(enumerate(others))):
        result = torch.where(label.double() <= position, value, result)
    return result
