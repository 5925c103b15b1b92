import numpy as np
import torch

from tests.support.numpy_bridge import to_numpy, to_torch


def lexsort(keys, dim=-1):
    if keys[0].ndim == 0:
        return torch.tensor(0)
    return to_torch(np.lexsort([to_numpy(key) for key in keys], axis=dim), torch.int64)
