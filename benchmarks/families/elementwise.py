"""clamp, maximum and switch."""

from collections.abc import Iterator

import torch
from torch import Tensor

import evox_ops

from ..machine import huge_page_mode
from ..rows import Inputs, Row
from ..samples import Sampler
from ..workloads import Workload

_POPULATION = (1024, 1000)
_SWITCH_VALUES = 4


def _draw_switch(sampler: Sampler) -> Inputs:
    values = (sampler.values() for _ in range(_SWITCH_VALUES))
    return sampler.labels(_SWITCH_VALUES, torch.int64), *values


def _stack_and_gather(label: Tensor, *values: Tensor) -> Tensor:
    return torch.stack(values).gather(0, label.unsqueeze(0)).squeeze(0)


CLAMP = Workload(
    "clamp",
    _POPULATION,
    lambda sampler: (sampler.values(), *sampler.column_bounds()),
    evox_ops.clamp,
    "torch.clamp",
    torch.clamp,
)
MAXIMUM = Workload(
    "maximum",
    _POPULATION,
    lambda sampler: (sampler.values(), sampler.values()),
    evox_ops.maximum,
    "torch.maximum",
    torch.maximum,
)
SWITCH = Workload(
    "switch",
    _POPULATION,
    _draw_switch,
    lambda label, *values: evox_ops.switch(label, values),
    "stack + gather",
    _stack_and_gather,
)


def headline_rows() -> Iterator[Row]:
    # Only where huge pages come on request do we get them and torch does not.
    large_output_target = 2 if huge_page_mode() == "madvise" else 0.9
    for workload, shape, target in (
        (CLAMP, (100, 10), 0.5),
        (CLAMP, _POPULATION, 0.9),
        (CLAMP, (100_000, 3), 4),
        (CLAMP, (4096, 4096), large_output_target),
        (MAXIMUM, _POPULATION, 0.9),
        (SWITCH, _POPULATION, 3),
    ):
        sampler = Sampler(shape)
        name = f"{workload.name} {sampler.shape_name}"
        yield workload.row(name, sampler, [workload.torch_peer(target)])


def workloads() -> Iterator[Workload]:
    yield from (CLAMP, MAXIMUM, SWITCH)
