"""RVEA (Cheng, Jin, Olhofer and Sendhoff, 2016), with no matrix of angles."""

from typing import Any

import torch
from torch import Tensor

from .._ops.random import randint
from .._ops.reduce import reduce
from .._ops.sort import lexsort
from .branches import is_replaced, may_hold
from .breeding import mutated
from .checks import check_matrix
from .costs import able_to_hold_nan, as_real, from_ideal
from .directions import least_in_niche, nearest_direction
from .fused import take_rows
from .state import store


def step(self: Any) -> None:
    """One generation. Only a selection that the user gave needs the merged population."""
    generation = self.gen + 1
    store(self, gen=generation)
    children = mutated(self, self.crossover(self._mating_pool()))
    costs = torch.cat([self.fit, self.evaluate(children)])
    parts, vectors, select = [self.pop, children], self.reference_vector, self.selection
    theta = (generation / self.max_gen) ** self.alpha
    if is_replaced(select, "ref_vec_guided"):
        survivors = _select(parts, costs, vectors, theta, select.__module__.startswith("evomo"))
    else:
        survivors = select(torch.cat(parts), costs, vectors, theta)
    self._update_pop_and_rv(*survivors)


def mating_pool(self: Any) -> Tensor:
    """Random points, from the places that are not vacant."""
    points = self.pop
    is_vacant = points[:, 0].isnan()
    draws = randint(0, (~is_vacant).sum(), (self.pop_size,))
    return take_rows([points], take_rows([lexsort([is_vacant])], draws))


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
    if (given := sum(part.shape[0] for part in parts)) != count:
        raise ValueError(f"evox_ops.ref_vec_guided: x has {given} rows, expected f's {count}")
    shifted = from_ideal(f)
    angle, niche = nearest_direction(shifted, v)
    # The paper's distance times the gap, which orders a niche alike and allows a gap of 0.
    gap = take_rows([nearest_direction(v)[0]], niche) if scales_by_gap else 1
    distance = (gap + objectives * theta * angle) * reduce(shifted, "l2", -1)
    # A failed row's distance is NaN, so it neither sets a niche's least distance nor equals it.
    least = least_in_niche(distance.nan_to_num(torch.inf), niche, v.shape[0], torch.inf)
    is_beaten = ~(distance <= take_rows([least], niche))
    rows = torch.arange(count, device=f.device)
    # The row after the last stands for a vacant place.
    winners = breeders = least_in_niche(
        rows.masked_fill(is_beaten, count), niche, v.shape[0], count
    )
    if may_hold(is_barren := is_beaten.all()):
        newest = torch.arange(count - v.shape[0], count, device=f.device) % count
        breeders = torch.where(is_barren, newest, winners)
    costs = [able_to_hold_nan(f)]
    return take_rows(_with_vacancy(parts), breeders), take_rows(_with_vacancy(costs), winners)


def _with_vacancy(parts: list[Tensor]) -> list[Tensor]:
    like = parts[0]
    dtype = like.dtype if like.is_floating_point() else None
    return [*parts, torch.full((1, like.shape[1]), torch.nan, dtype=dtype, device=like.device)]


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
    vectors = adapted_vectors(self, survivor_fit)
    store(self, reference_vector=vectors, pop=survivor, fit=survivor_fit)
