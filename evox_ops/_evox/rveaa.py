"""RVEA's variant for irregular fronts, which redraws the spare vectors that attract no point."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._ops.elementwise import switch
from .._ops.reduce import nanmax
from .._ops.search import nearest
from .._ops.sort import lexsort
from .branches import may_hold
from .costs import able_to_hold_nan, from_ideal
from .directions import nearest_direction
from .rvea import adapted_vectors

# How many of a point's nearest neighbours can crowd it out.
_NEIGHBOURS = 4


def init_step(theirs: Callable[..., None], self: Any) -> None:
    """The next step puts NaN among these costs."""
    theirs(self)
    self.fit = able_to_hold_nan(self.fit)


def regenerate(self: Any, pop_obj: Tensor, v: Tensor) -> Tensor:
    """Replaces each vector that is no point's nearest with a random one within the ranges."""
    shifted = from_ideal(pop_obj)
    niche, is_present = nearest_direction(shifted, v)[1], ~shifted[:, 0].isnan()
    members = niche.new_zeros(v.shape[0]).scatter_add(0, niche, is_present.long())
    fresh = torch.rand(v.shape, device=v.device) * nanmax(shifted, 0).values.clamp(min=0)
    return switch(members[:, None] > 0, [fresh, v])


def truncate(self: Any, pop: Tensor, obj: Tensor) -> tuple[Tensor, Tensor]:
    """Vacates half of the places: those without a success, and then the most crowded by angle.

    The paper removes one point at a time. To do it at once, only earlier rows crowd a point, so
    that a cluster keeps its first member.
    """
    shifted, rows = from_ideal(obj), torch.arange(obj.shape[0], device=obj.device)
    angles, neighbours = nearest(shifted, k=_NEIGHBOURS, metric="angle")
    room = angles.where(neighbours < rows[:, None], torch.inf).amin(1)
    surplus = lexsort([-room, shifted[:, 0].isnan()])[obj.shape[0] - obj.shape[0] // 2 :]
    is_vacated = torch.zeros_like(rows).scatter(0, surplus, 1)[:, None]
    return switch(is_vacated, [pop, torch.nan]), switch(is_vacated, [obj, torch.nan])


def update(self: Any, survivor: Tensor, survivor_fit: Tensor) -> None:
    """The end of a generation."""
    spare = self._rv_regeneration(survivor_fit, self.reference_vector[self.pop_size :])
    self.reference_vector = torch.cat([adapted_vectors(self, survivor_fit), spare])
    is_last = self.gen == self.max_gen
    if may_hold(is_last):
        # A search skips rows of NaN, so only the last generation pays for it.
        pop, fit = self._batch_truncation(survivor, survivor_fit.where(is_last, torch.nan))
        survivor = switch(is_last, [survivor, pop])
        survivor_fit = switch(is_last, [survivor_fit, fit])
    self.pop, self.fit = survivor, survivor_fit
