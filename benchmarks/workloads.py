"""An operator beside torch's own way to its result, on inputs that the sweep is free to vary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch

from .rows import Function, Inputs, Peer, Row, calling
from .samples import Sampler

FLOATS = (torch.float64, torch.bfloat16)
FLOATS_AND_INTEGERS = (*FLOATS, torch.uint8, torch.int32, torch.int64)


@dataclass(frozen=True)
class Workload:
    name: str
    shape: tuple[int, ...]
    draw: Callable[[Sampler], Inputs]
    ours: Function
    torch_name: str
    torch_way: Function
    exact: bool = True
    same_result: bool = True
    dtypes: tuple[torch.dtype, ...] = FLOATS_AND_INTEGERS  # Those that torch's way also takes.
    image_shape: tuple[int, ...] | None = (16, 64, 32, 32)  # For channels-last, which needs rank 4.
    differentiable: bool = True
    compiles: bool = True  # Whether torch's way does, as one graph.

    def torch_peer(self, target: float | None) -> Peer:
        return Peer(self.torch_name, calling(self.torch_way), target, self.same_result)

    def row(self, name: str, sampler: Sampler, peers: Sequence[Peer]) -> Row:
        return Row(name, partial(self.draw, sampler), calling(self.ours), peers, self.exact)
