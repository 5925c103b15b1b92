import numpy as np
import torch


def to_numpy(x):
    """Widens to float64 or int64, which hold every supported value exactly."""
    return x.detach().to(torch.float64 if x.is_floating_point() else torch.int64).numpy()


def to_torch(array, dtype):
    return torch.from_numpy(np.array(array)).to(dtype)
