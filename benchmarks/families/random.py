"""randint."""

from collections.abc import Iterator

import torch

import evox_ops

from ..rows import Row
from ..samples import Sampler
from ..workloads import Workload

_HIGH = 1000
_SIZE = (2**20,)


def tensor_bound(size: tuple[int, ...]) -> Workload:
    """torch.randint takes no tensor bounds, so it is given the same bound as an int."""
    return Workload(
        "randint",
        size,
        lambda _: [torch.tensor(_HIGH)],
        lambda high: evox_ops.randint(0, high, size),
        "torch.randint",
        lambda high: torch.randint(0, _HIGH, size, device=high.device),
        same_result=False,
    )


RANDINT = tensor_bound(_SIZE)


def headline_rows() -> Iterator[Row]:
    yield RANDINT.row("randint 2^20 tensor bound", Sampler(_SIZE), [RANDINT.torch_peer(2)])


def workloads() -> Iterator[Workload]:
    yield Workload(
        "randint per-element bounds",
        (1024, 1000),
        lambda sampler: [sampler.labels(_HIGH, torch.int64).add_(1)],
        lambda high: evox_ops.randint(0, high, high.shape),
        "torch.randint % high",
        lambda high: torch.randint(2**62, high.shape).remainder_(high),
        same_result=False,
        dtypes=(),
    )
