"""rolling_pair."""

from collections.abc import Sequence
from typing import cast

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._runtime.entries import Entry, entry_to, scripts_as
from ..._runtime.library import ops
from ..._transforms import dtensor, vmap
from ..._transforms.call import Call
from ..._transforms.core_dims import Along
from ..._transforms.fx import has_proxy, record
from .. import borders
from ..arguments import as_dim, as_flat_pads, as_int, as_real, check_tensor, refuse_type

_OP = "rolling_pair"
_ENTRY: Entry[Tensor] = entry_to("_spelled_rolling_pair", without="flat")
_ONE_DIM = "an int, since the windows lie along one dim"


@scripts_as("_spelled_rolling_pair")
def rolling_pair(
    x: Tensor,
    y: Tensor,
    function: str,
    window: int,
    dim: int = -1,
    stride: int = 1,
    padding: str | Sequence[Sequence[int]] = "CAUSAL",
    min_count: int | None = None,
    correction: float = 1,
) -> Tensor:
    """A statistic of each window's pairs: the positions at which both `x` and `y` hold a number.

    The windows are those of `rolling`, along one dim. One that holds an infinity gives NaN.

    Args:
        x: A tensor.
        y: A tensor that broadcasts with `x`. The result has their promoted dtype, or for integers
            the default floating-point one.
        function: "cov", "corr", or "slope", which is that of `y` on `x`. Constant data gives a
            "cov" of 0, and NaN where the others would divide by 0.
        window: The window's length.
        dim: A dim of the broadcast shape.
        stride: The step between windows.
        padding: "CAUSAL", where a window ends at its own element, "VALID", "SAME", "SAME_LOWER",
            or `[(low, high)]`. A negative pad crops.
        min_count: A window with fewer pairs gives NaN. None means the whole window.
        correction: "cov" divides by the count minus this.

    >>> rolling_pair(torch.arange(4.0), torch.tensor([1.0, 3.0, 5.0, 4.0]), "slope", 2)
    tensor([nan,  2.,  2., -1.])
    """
    options = function, window, dim, stride, padding, min_count, correction
    if not is_dynamo_compiling() and (result := _ENTRY(x, y, *options)) is not None:
        return result
    if has_proxy(x, y, options):
        return record(rolling_pair, x, y, *options)
    check_tensor(_OP, "x", x)
    check_tensor(_OP, "y", y)
    if not isinstance(function, str):
        refuse_type(_OP, "function", function, "a string")
    is_named = isinstance(padding, str)
    result = (ops.rolling_pair.default if is_named else ops.rolling_pair.pads)(
        x,
        y,
        function,
        as_int(_OP, "window", window, _ONE_DIM),
        as_dim(_OP, "dim", dim),
        as_int(_OP, "stride", stride, _ONE_DIM),
        padding if is_named else as_flat_pads(_OP, padding, 1),
        None if min_count is None else as_int(_OP, "min_count", min_count, "an int or None"),
        as_real(_OP, "correction", correction),
    )
    return cast(Tensor, result)


def _free_dims(call: Call) -> dtensor.FreeDims:
    """All but `dim`, of operands that broadcast."""
    rank = max(operand.dim() for operand in call.operands())
    return [
        {own: to for own, to in free.items() if call["dim"] not in (to, to - rank)}
        for free in dtensor.every_dim(call)
    ]


vmap.register(Along("dim").batched, ops._rolling_pair)
dtensor.register(_free_dims, ops.rolling_pair, across=dtensor.BY_COMPOSITE)
dtensor.register(_free_dims, ops._rolling_pair, across=dtensor.Across(borders.rolling_pair))
dtensor.register_composite(ops._spelled_rolling_pair)
