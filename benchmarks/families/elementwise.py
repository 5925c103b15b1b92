"""clamp, maximum and switch."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

import evox_ops

from ..machine import huge_page_mode
from ..peers import torch_peer
from ..rows import Inputs, Row, calling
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


def _draw_short_dims(count: int) -> Inputs:
    """Broadcasting keeps the two inner dims from merging."""
    return torch.randn(100_000, 3, 3), *(torch.randn(100_000, 1, 3) for _ in range(count))


def _draw_short_switch() -> Inputs:
    return torch.rand(100_000, 3, 1) < 0.5, *_draw_short_dims(1)


def _short_dims_rows() -> Iterator[Row]:
    for workload, count in ((CLAMP, 2), (MAXIMUM, 1)):
        yield Row(
            f"{workload.name} 100000x3x3 with 100000x1x3",
            partial(_draw_short_dims, count),
            calling(workload.ours),
            [workload.torch_peer(1)],
        )
    yield Row(
        "switch 100000x3x3 with 100000x1x3",
        _draw_short_switch,
        calling(SWITCH.ours),
        [torch_peer("torch.where", lambda label, a, b: torch.where(label, b, a), 1)],
    )


def _draw_table(value_shape: tuple[int, ...], is_list: bool) -> Inputs:
    table = torch.randn(1000, *value_shape)
    label = torch.randint(len(table), (200_000,))
    values = [x.clone().requires_grad_() for x in (table if is_list else [table])]
    return label, torch.randn(len(label), *value_shape), *values


def _forward_and_backward(
    pick: Callable[..., Tensor], label: Tensor, grad: Tensor, *values: Tensor
) -> tuple[Tensor, ...]:
    output = pick(label, *values)
    return output.detach(), torch.autograd.grad(output, values, grad)[0]


def _table_rows() -> Iterator[Row]:
    for name, value_shape, is_list, ours, indexing in [
        ("a stack of 1000", (), False, evox_ops.switch, lambda label, table: table[label]),
        (
            "a stack of 1000x8",
            (8,),
            False,
            lambda label, table: evox_ops.switch(label[:, None], table),
            lambda label, table: table[label],
        ),
        ("a list of 1000", (), True, SWITCH.ours, lambda label, *xs: torch.stack(xs)[label]),
    ]:
        yield Row(
            f"switch forward and backward, 200000 labels, {name}",
            partial(_draw_table, value_shape, is_list),
            calling(partial(_forward_and_backward, ours)),
            [torch_peer("indexing", partial(_forward_and_backward, indexing), 0.9)],
            exact=False,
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
    yield from _short_dims_rows()
    yield from _table_rows()


def workloads() -> Iterator[Workload]:
    yield from (CLAMP, MAXIMUM, SWITCH)
