"""RVEA (Cheng, Jin, Olhofer and Sendhoff, 2016), with no matrix of angles."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._ops.elementwise import switch
from .._ops.random import randint
from .._ops.reduce import reduce
from .._ops.sort import lexsort
from .branches import may_hold
from .breeding import mutated
from .checks import check_matrix
from .costs import able_to_hold_nan, as_real, from_ideal
from .directions import least_in_niche, nearest_direction
from .fused import take_rows


def step(own_selection: Callable[..., object], self: Any, *, scales_by_gap: bool = False) -> None:
    """One generation. Only a selection that the user gave needs the merged population."""
    self.gen = generation = self.gen + 1
    children = mutated(self, self.crossover(self._mating_pool()))
    costs = torch.cat([self.fit, self.evaluate(children)])
    parts, theta = [self.pop, children], (generation / self.max_gen) ** self.alpha
    if self.selection is own_selection:
        survivors = _select(parts, costs, self.reference_vector, theta, scales_by_gap)
    else:
        survivors = self.selection(torch.cat(parts), costs, self.reference_vector, theta)
    self._update_pop_and_rv(*survivors)


def step_by_gap(own_selection: Callable[..., object], self: Any) -> None:
    step(own_selection, self, scales_by_gap=True)


def mating_pool(self: Any) -> Tensor:
    """Random points, from the places that are not vacant."""
    points = self.pop
    is_present = ~points[:, 0].isnan()
    draws = randint(0, is_present.sum(), (self.pop_size,))
    return take_rows([points], take_rows([lexsort([~is_present])], draws))


def ref_vec_guided(x: Tensor, f: Tensor, v: Tensor, theta: Tensor) -> tuple[Tensor, Tensor]:
    """For each vector, the point of least angle-penalised distance and its costs, or NaN.

    If every evaluation has failed, the last points of `x` stay to breed, with NaN for costs.
    EvoX divides the whole distance by the gap to the next vector, which changes no niche's order.
    """
    return _select([x], f, v, theta, scales_by_gap=False)


def ref_vec_guided_by_gap(x: Tensor, f: Tensor, v: Tensor, theta: Tensor) -> tuple[Tensor, Tensor]:
    """EvoMO's form and the paper's, which divides only the angle by the gap."""
    return _select([x], f, v, theta, scales_by_gap=True)


def _select(
    parts: list[Tensor], f: Tensor, v: Tensor, theta: Tensor, scales_by_gap: bool
) -> tuple[Tensor, Tensor]:
    check_matrix("ref_vec_guided", "x", parts[0])
    check_matrix("ref_vec_guided", "f", f)
    check_matrix("ref_vec_guided", "v", v)
    count, objectives = f.shape
    if (rows := sum(part.shape[0] for part in parts)) != count:
        raise ValueError(f"evox_ops.ref_vec_guided: x has {rows} rows, expected f's {count}")
    shifted = from_ideal(f)
    angle, niche = nearest_direction(shifted, v)
    # The paper's distance times the gap, which orders a niche alike and allows a gap of 0.
    gap = nearest_direction(v)[0][niche] if scales_by_gap else 1
    distance = (gap + objectives * theta * angle) * reduce(shifted, "l2", -1)
    # A failed row's distance is NaN, so it neither sets a niche's least distance nor equals it.
    least = least_in_niche(distance.nan_to_num(torch.inf), niche, v.shape[0], torch.inf)
    candidates = torch.arange(count, device=f.device).where(distance <= least[niche], count)
    winners = least_in_niche(candidates, niche, v.shape[0], count)
    is_vacant = (winners == count)[:, None]
    is_barren = is_vacant.all()
    newest = torch.arange(count - v.shape[0], count, device=f.device)
    winners = torch.where(is_barren, newest, winners) % count
    return (
        switch(is_vacant ^ is_barren, [take_rows(parts, winners), torch.nan]),
        switch(is_vacant, [take_rows([able_to_hold_nan(f)], winners), torch.nan]),
    )


def adapted_vectors(algorithm: Any, costs: Tensor) -> Tensor:
    """The vectors that follow the objectives' ranges, which they do every few generations.

    With a range in fewer than two objectives they would coincide, and keep one point for good.
    """
    kept: Tensor = algorithm._no_rv_adaptation(costs)
    is_due = algorithm.gen % algorithm.rv_adapt_every == 0
    if not may_hold(is_due):
        return kept
    adapted = algorithm._rv_adaptation(as_real(costs))
    is_spread = (adapted.amax(0) > 0).sum() > 1
    return torch.where(is_due & is_spread, adapted, kept)


def update(self: Any, survivor: Tensor, survivor_fit: Tensor) -> None:
    """The end of a generation. Computing both outcomes costs less than a `torch.cond`."""
    self.reference_vector = adapted_vectors(self, survivor_fit)
    self.pop, self.fit = survivor, survivor_fit
