import numpy as np
import torch


def to_numpy(x):
    """Widens to float64, int64 or uint64, whichever holds the values exactly."""
    wide = torch.float64 if x.is_floating_point() else torch.int64
    return x.detach().to(x.dtype if x.dtype == torch.uint64 else wide).numpy()


def to_torch(array, dtype):
    return torch.from_numpy(np.array(array)).to(dtype)
