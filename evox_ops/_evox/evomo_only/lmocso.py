"""LMOCSO (Tian, Zheng, Zhang and Jin, 2020). Its selection is RVEA's."""

from typing import Any

import torch
from torch import Tensor

from ..._ops.reduce import nanmax
from ..._ops.search import nearest
from ..costs import from_ideal

# EvoMO's allowance for a constant objective.
_LEAST_RANGE = 1e-10


def shifted_density(self: Any, obj: Tensor) -> Tensor:
    """Each point's distance to the nearest other, counting only where that is worse.

    More is better, so a failed point gets -inf.
    """
    shifted = from_ideal(obj)
    scaled = shifted / (nanmax(shifted, 0).values + _LEAST_RANGE)
    return nearest(scaled, metric="plus").distances[:, 0].nan_to_num(-torch.inf, torch.inf)
