"""non_dominate_rank and crowding_distance."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import product

import torch
from torch import Tensor

import evox_ops

from ..peers import numpy_peer
from ..rows import Call, Inputs, Peer, Row, calling
from ..samples import Sampler
from ..workloads import Workload


def _peel_fronts(x: Tensor) -> Tensor:
    dominates = (x[:, None] <= x).all(-1) & (x[:, None] < x).any(-1)
    dominators = dominates.sum(0)
    ranks = torch.zeros_like(dominators, dtype=torch.int32)
    while (is_dominated := dominators > 0).any():
        ranks += is_dominated
        dominators -= dominates[dominators == 0].sum(0) + ~is_dominated
    return ranks


def _sum_sorted_gaps(costs: Tensor) -> Tensor:
    values, order = costs.sort(dim=0, stable=True)
    terms = torch.full_like(values, torch.inf, dtype=torch.result_type(values, 1.0))
    terms[1:-1] = ((values[2:] - values[:-2]) / (values[-1] - values[0])).nan_to_num(0)
    return torch.empty_like(terms).scatter_(0, order, terms).sum(-1)


def _draw(sampler: Sampler) -> Inputs:
    return (sampler.values(),)


def _draw_one_front(shape: tuple[int, ...]) -> Inputs:
    """Points on a sphere, as in a population that has converged on DTLZ2."""
    return (torch.nn.functional.normalize(torch.randn(shape).abs()),)


def _draw_curve(shape: tuple[int, ...]) -> Inputs:
    """One front along an arc, as on DTLZ5."""
    angle = torch.linspace(0, torch.pi / 2, shape[0], dtype=torch.float64)[torch.randperm(shape[0])]
    scales = torch.linspace(0.5, 1, shape[1] - 1)
    return (torch.cat([angle.cos()[:, None] * scales, angle.sin()[:, None]], 1).float(),)


def _draw_constant_columns(shape: tuple[int, ...]) -> Inputs:
    """One front in the first two objectives. The others are constant."""
    costs = torch.ones(shape)
    costs[:, 0] = torch.randperm(shape[0])
    costs[:, 1] = -costs[:, 0]
    return (costs,)


def _draw_constrained(shape: tuple[int, ...], levels: int) -> Inputs:
    """Half of the points are feasible, and the others have one of so many violations."""
    violations = torch.rand(levels)[torch.randint(levels, shape[:1])]
    return torch.randn(shape), violations * torch.randint(2, shape[:1])


def _draw_with_mask() -> Inputs:
    return torch.randn(4000, 3), torch.rand(4000) < 0.5


def evox_peer(name: str, target: float) -> Peer:
    def bind(inputs: Inputs) -> Call:
        return partial(getattr(import_module("evox.operators.selection"), name), *inputs)

    return Peer("EvoX", bind, target, requires=("evox",))


_MOOCORE = numpy_peer("moocore.pareto_rank", lambda rank, x: rank(x), 1)
_UNCONSTRAINED = Peer(
    "without cv",
    lambda inputs: partial(evox_ops.non_dominate_rank, inputs[0]),
    1 / 1.3,
    same_result=False,
    is_yardstick=True,
)

RANK = Workload(
    "non_dominate_rank",
    (500, 3),
    _draw,
    evox_ops.non_dominate_rank,
    "dominance matrix",
    _peel_fronts,
    image_shape=None,
)
CROWDING = Workload(
    "crowding_distance",
    (20_000, 3),
    _draw,
    evox_ops.crowding_distance,
    "sort + scatter",
    _sum_sorted_gaps,
    exact=False,
    image_shape=None,
)


def headline_rows() -> Iterator[Row]:
    for shape in [
        (4000, 2),
        (4000, 3),
        (4000, 5),
        (4000, 10),
        (100_000, 3),
        (20_000, 4),
        (20_000, 10),
    ]:
        sampler = Sampler(shape)
        name = f"non_dominate_rank {sampler.shape_name}"
        evox = [evox_peer("non_dominate_rank", 500)] if shape == (4000, 3) else []
        yield RANK.row(name, sampler, [*evox, _MOOCORE])
        yield Row(
            f"{name} one front", partial(_draw_one_front, shape), calling(RANK.ours), [_MOOCORE]
        )
    for kind, draw in [
        ("one front", _draw_one_front),
        ("one curve", _draw_curve),
        ("constant columns", _draw_constant_columns),
    ]:
        yield Row(
            f"non_dominate_rank 200000x4 {kind}",
            partial(draw, (200_000, 4)),
            calling(RANK.ours),
            [replace(_MOOCORE, target=1.5)],
        )
    for shape, levels in product([(4000, 2), (4000, 3), (100_000, 3), (4000, 10)], [3, 300, 10**6]):
        yield Row(
            f"non_dominate_rank {Sampler(shape).shape_name} cv of {levels} values",
            partial(_draw_constrained, shape, levels),
            calling(RANK.ours),
            [_UNCONSTRAINED],
        )
    yield Row(
        "crowding_distance 4000x3, half masked",
        _draw_with_mask,
        calling(evox_ops.crowding_distance),
        [evox_peer("crowding_distance", 1)],
        exact=False,
    )


def workloads() -> Iterator[Workload]:
    yield RANK
    yield CROWDING
