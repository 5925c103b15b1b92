"""RVEA's variant for irregular fronts, which redraws the spare vectors that attract no point."""

from typing import Any

import torch
from torch import Tensor

from .._ops.elementwise import switch
from .._ops.reduce import nanmax
from .directions import nearest_direction
from .failures import from_ideal
from .rvea import adapted_vectors


def regenerate(self: Any, pop_obj: Tensor, v: Tensor) -> Tensor:
    """Replaces each vector that is no point's nearest with a random one within the ranges."""
    shifted = from_ideal(pop_obj)
    niche, is_present = nearest_direction(shifted, v)[1], ~shifted[:, 0].isnan()
    members = niche.new_zeros(v.shape[0]).scatter_add(0, niche, is_present.long())
    fresh = torch.rand(v.shape, device=v.device) * nanmax(shifted, 0).values
    return switch(members[:, None] > 0, [fresh, v])


def truncate(self: Any, pop: Tensor, obj: Tensor) -> tuple[Tensor, Tensor]:
    """Vacates the first half. Both libraries do so whatever the angles, unlike the paper."""
    return _vacate_first_half(pop), _vacate_first_half(obj)


def _vacate_first_half(rows: Tensor) -> Tensor:
    half = rows.shape[0] // 2
    return torch.cat([torch.full_like(rows[:half], torch.nan), rows[half:]])


def update(self: Any, survivor: Tensor, survivor_fit: Tensor) -> None:
    """The end of a generation, with no branch on its number."""
    spare = self._rv_regeneration(survivor_fit, self.reference_vector[self.pop_size :])
    self.reference_vector = torch.cat([adapted_vectors(self, survivor_fit), spare])
    is_last = self.gen == self.max_gen
    last_pop, last_fit = self._batch_truncation(survivor, survivor_fit)
    self.pop = switch(is_last, [survivor, last_pop])
    self.fit = switch(is_last, [survivor_fit, last_fit])
