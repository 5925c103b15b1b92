import math

import numpy as np
import torch

from tests.support.numpy_bridge import to_numpy, to_torch
from tests.support.tensors import WIDE_UNSIGNED, limits

RING_FUNCTIONS = {
    "sum": lambda x: x.sum(-1),
    "sum_square": lambda x: (x * x).sum(-1),
    "l1": lambda x: abs(x).sum(-1),
    "multiply": lambda x: x.prod(-1),
}
REAL_FUNCTIONS = {
    "average": lambda x: x.sum(-1) / x.shape[-1],
    "l2": lambda x: np.sqrt((x * x).sum(-1)),
    "log_sum": lambda x: np.log(x.sum(-1)),
    "log_sum_exp": lambda x: np.logaddexp.reduce(x, -1),
}


def as_rows(x, dim, keepdim):
    """Gathers each slice into the last dim; the dims before it are the result's."""
    dims = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    reduced = sorted(d % x.ndim for d in dims) if x.ndim else []
    kept = [d for d in range(x.ndim) if d not in reduced]
    shape = [x.shape[d] if d in kept else 1 for d in range(x.ndim) if keepdim or d in kept]
    length = math.prod(x.shape[d] for d in reduced)
    return x.permute(kept + reduced).reshape(*shape, length).contiguous()


def pick(rows, indices):
    stored = rows.long() if rows.dtype in WIDE_UNSIGNED else rows
    return stored.gather(-1, indices[..., None])[..., 0].to(rows.dtype)


@np.errstate(all="ignore")
def reduce(input, function, dim=None, keepdim=False):
    rows = as_rows(input, dim, keepdim)
    array, is_float = to_numpy(rows), input.is_floating_point()
    if function in RING_FUNCTIONS:
        return to_torch(RING_FUNCTIONS[function](array), input.dtype if is_float else torch.int64)
    if function in REAL_FUNCTIONS:
        dtype = input.dtype if is_float else torch.get_default_dtype()
        return to_torch(REAL_FUNCTIONS[function](array.astype(np.float64)), dtype)
    if function in ("argmax", "argmin"):
        return to_torch(getattr(np, function)(array, -1), torch.int64)
    if rows.shape[-1] == 0:
        lowest, highest = limits(input.dtype)
        worst = torch.tensor(lowest if function == "max" else highest, dtype=input.dtype)
        rows = torch.cat([rows, worst.expand(*rows.shape[:-1], 1)], -1)
    return pick(rows, reduce(rows, f"arg{function}", -1))


def _skipping_nan(extreme_of, if_all_nan, input_tensor, dim, keepdim):
    rows = as_rows(input_tensor, dim, keepdim)
    array = to_numpy(rows)
    is_extreme = array == extreme_of.reduce(array, -1, keepdims=True)
    indices = to_torch(is_extreme.argmax(-1), torch.int64)
    values = pick(rows, indices)
    return values.where(
        ~values.isnan(), if_all_nan
    ) if values.is_floating_point() else values, indices


def nanmin(input_tensor, dim=-1, keepdim=False):
    return _skipping_nan(np.fmin, limits(input_tensor.dtype)[1], input_tensor, dim, keepdim)


def nanmax(input_tensor, dim=-1, keepdim=False):
    return _skipping_nan(np.fmax, limits(input_tensor.dtype)[0], input_tensor, dim, keepdim)
