import numpy as np
import torch

from tests.support.numpy_bridge import to_numpy, to_torch


def lexsort(keys, dim=-1):
    if keys[0].ndim == 0:
        return torch.tensor(0)
    return to_torch(np.lexsort([to_numpy(key) for key in keys], axis=dim), torch.int64)


def rank(input, dim=-1):
    """One more than the count of smaller numbers, and half of the other equal ones."""

    def of_line(line):
        ascending = np.sort(line)
        below, up_to = (np.searchsorted(ascending, line, side) for side in ("left", "right"))
        return np.where(line == line, (below + 1 + up_to) / 2, np.nan)

    x = np.atleast_1d(to_numpy(input))
    places = np.apply_along_axis(of_line, dim, x) if x.size else np.empty(x.shape)
    dtype = input.dtype if input.is_floating_point() else torch.get_default_dtype()
    return (
        torch.from_numpy(places).reshape(input.shape).to(torch.promote_types(dtype, torch.float32))
    )
