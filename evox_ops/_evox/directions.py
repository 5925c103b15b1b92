"""Assigns points to reference vectors, for RVEA, RVEAa and NSGA-III."""

import math

from torch import Tensor

from .._ops.elementwise import minimum
from .._ops.search import nearest


def nearest_direction(points: Tensor, vectors: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Each point's least angle to a vector, or else to another point, and the index of that.

    As in both libraries, a right angle is the widest, and a point with no direction is at a right
    angle to the first vector. So the ideal point itself always has a niche.
    """
    angles, indices = nearest(points, vectors, metric="angle")
    right_angle = math.pi / 2
    return minimum(angles.nan_to_num(right_angle), right_angle).view(-1), indices.relu().view(-1)


def least_in_niche(values: Tensor, niche: Tensor, count: int, default: float) -> Tensor:
    """The least value in each of `count` niches, or `default` if that is less."""
    return values.new_full([count], default).scatter_reduce(0, niche, values, "amin")
