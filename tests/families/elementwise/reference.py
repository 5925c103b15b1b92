import functools

import torch

from tests.support.tensors import limits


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


def maximum(a, b):
    a, b = promote(a, b)
    return torch.where(a.isnan() | (a >= b), a, b)


def minimum(a, b):
    a, b = promote(a, b)
    return torch.where(a.isnan() | (a <= b), a, b)


def clamp(a, lb, ub):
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
