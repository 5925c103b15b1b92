"""Seeded random calls beside torch's own way, to find the inputs that nobody tuned for."""

import random
from collections.abc import Iterator
from dataclasses import replace

import torch

from ..rows import Binder, Function, Inputs, Peer, Row, calling
from ..samples import Layout, Order, Sampler
from ..training import compiling, forward_and_backward_of
from ..workloads import Workload
from .operators import draw_workload

# Compiling takes seconds, so few draws do.
_MODES = {"forward": 73, "training": 25, "compiled": 2}
_ORDERS: dict[Order, int] = {"random": 7, "sorted": 1, "reversed": 1, "constant": 1}


def _draw_sampler(rng: random.Random, workload: Workload) -> Sampler:
    layouts: list[Layout] = ["contiguous", "contiguous", "contiguous", "sliced"]
    layouts += ["transposed"] if len(workload.shape) > 1 else []
    layouts += ["channels-last"] * 2 if len(workload.shape) == 4 else []
    dtypes = [torch.float32] * max(len(workload.dtypes), 1) + [*workload.dtypes]
    (order,) = rng.choices([*_ORDERS], [*_ORDERS.values()])
    return Sampler(workload.shape, rng.choice(dtypes), rng.choice(layouts), order)


def _binder(mode: str, function: Function) -> Binder:
    return {"training": forward_and_backward_of, "compiled": compiling}.get(mode, calling)(function)


def _draw_row(seed: int, number: int) -> Row:
    rng = random.Random(f"{seed} {number}")
    workload = draw_workload(rng)
    sampler = _draw_sampler(rng, workload)
    (mode,) = rng.choices([*_MODES], [*_MODES.values()])
    if mode == "training" and not (workload.differentiable and sampler.dtype.is_floating_point):
        mode = "forward"
    if mode == "compiled" and not workload.compiles:
        mode = "forward"

    def make_inputs() -> Inputs:
        torch.manual_seed(seed + number)
        return workload.draw(sampler)

    # Torch splits a gradient at a tie, and accumulates some 16-bit floats in 16 bits.
    rounds_badly = sampler.dtype.itemsize == 2 and not workload.exact
    # Whether partial products of sorted factors leave the range depends on their grouping.
    may_overflow = "multiply" in workload.name and sampler.order in ("sorted", "reversed")
    same_result = workload.same_result and not (mode == "training" or rounds_badly or may_overflow)
    peer = Peer(workload.torch_name, _binder(mode, workload.torch_way), 0.9, same_result)
    dtype = str(sampler.dtype).removeprefix("torch.")
    data = f"{sampler.shape_name} {dtype} {sampler.layout} {sampler.order}"
    row = workload.row(f"#{number} {mode} {workload.name}, {data}", sampler, [peer])
    return replace(row, make_inputs=make_inputs, bind=_binder(mode, workload.ours))


def random_rows(seed: int, count: int) -> Iterator[Row]:
    return (_draw_row(seed, number) for number in range(count))
