"""randint."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._runtime.entries import Entry, entry_to, scripts_as_operator
from ..._runtime.library import ops
from ..._transforms.fx import has_proxy, record
from ..arguments import as_device, as_int, as_ints, check_generator, refuse_type
from . import rules

_ENTRY: Entry[Tensor] = entry_to("randint")


def _as_bound(name: str, bound: object) -> Tensor | int:
    if isinstance(bound, Tensor):
        return bound
    return as_int("randint", name, bound, "an int or an integer tensor")


@scripts_as_operator
def randint(
    low: Tensor | int | torch.SymInt,
    high: Tensor | int | torch.SymInt,
    size: Sequence[int | torch.SymInt],
    dtype: torch.dtype | None = None,
    device: torch.device | str | int | None = None,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Draw integers uniformly from [low, high). Seeded draws repeat, but are not `torch.randint`'s.

    Args:
        low: An int, or an integer tensor that broadcasts to `size`.
        high: The same. It may equal `low` only if a bound is a tensor, and then gives `low`.
        size: The shape of the result.
        dtype: An integer dtype. By default the tensor bounds' promoted dtype, or int64.
        device: By default the tensor bounds' device, or torch's default one.
        generator: By default torch's own for the device.

    >>> randint(0, torch.tensor([2, 10, 100]), (5, 3)).shape  # A bound for each column.
    torch.Size([5, 3])
    """
    if (
        not is_dynamo_compiling()
        and (result := _ENTRY(low, high, size, dtype, device, generator)) is not None
    ):
        return result
    if has_proxy(low, high, size, dtype, device, generator):
        return record(randint, low, high, size, dtype, device, generator)
    start, stop = _as_bound("low", low), _as_bound("high", high)
    if dtype is not None and not isinstance(dtype, torch.dtype):
        refuse_type("randint", "dtype", dtype, "a torch.dtype")
    check_generator("randint", generator)
    if isinstance(start, Tensor):
        op = ops.randint.Tensor if isinstance(stop, Tensor) else ops.randint.Tensor_int
    elif isinstance(stop, Tensor):
        op = ops.randint.int_Tensor
    else:
        op = ops.randint.default
        if device is None:
            # Unlike torch.get_default_device, this is fast and can be traced.
            device = torch.empty(0).device
    if device is not None:
        device = as_device("randint", device)
    return cast(Tensor, op(start, stop, as_ints("randint", "size", size), dtype, device, generator))


rules.register()
