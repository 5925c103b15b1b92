"""rolling."""

from collections.abc import Sequence
from typing import cast

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._runtime.entries import Entry, entry_to, scripts_as
from ..._runtime.library import ops
from ..._transforms.core_dims import Along, declare
from ..._transforms.dtensor import BY_COMPOSITE, Across
from ..._transforms.fx import has_proxy, record
from .. import borders
from ..arguments import (
    as_constant,
    as_flat_pads,
    as_int,
    as_one_or_more_ints,
    as_real,
    check_tensor,
)
from ..reduce import ReduceFunction, as_function_name

_OP = "rolling"
_ENTRY: Entry[Tensor] = entry_to("_spelled_rolling", without="flat")
_INTS = "an int or a sequence of ints"


@scripts_as("_spelled_rolling")
def rolling(
    input: Tensor,
    function: ReduceFunction | str,
    window: int | Sequence[int],
    dim: int | Sequence[int] = -1,
    stride: int | Sequence[int] = 1,
    padding: str | Sequence[Sequence[int]] = "CAUSAL",
    min_count: int | None = None,
    correction: float = 1,
    q: float | None = None,
) -> Tensor:
    """A statistic of each window's numbers. NaN and padding are skipped.

    The defaults give pandas' `rolling(window)` and keep the shape. In general a dim of n gives
    (n + pads - window) // stride + 1. An infinity or an outlier affects only its own windows.

    Args:
        input: A tensor. The result's dtype is that of `reduce`, int64 for "count", and at least
            float32 for "rank".
        function: "sum", "mean", "var", "std", "min", "max", "argmin", "argmax", "count", "median"
            or "quantile", and along one dim "rank" or "last". An index is one into the input along
            `dim`, and row-major over several dims in ascending order. "rank" is the place, from 1,
            of the window's last position, with ties averaged. "last" is its last number.
        window: The window's length, or one for each of `dim`.
        dim: One dim, or several.
        stride: The step between windows, for all of `dim` or for each.
        padding: "CAUSAL", where a window ends at its own element, "VALID", "SAME", "SAME_LOWER",
            or a (low, high) pair for each of `dim`. A negative pad crops.
        min_count: A window with fewer numbers gives NaN, or the index -1. None means the whole
            window. If that is above 1 and the padding can leave a window short of it, the sum,
            min, max and last of integers are float64.
        correction: "var" and "std" divide by the count minus this.
        q: From 0 to 1, and only for "quantile", which interpolates linearly as NumPy does.

    >>> rolling(torch.tensor([1.0, torch.nan, 3.0, 5.0]), "mean", 2, min_count=1)
    tensor([1., 1., 3., 4.])
    """
    options = function, window, dim, stride, padding, min_count, correction, q
    if not is_dynamo_compiling() and (result := _ENTRY(input, *options)) is not None:
        return result
    if has_proxy(input, options):
        return record(rolling, input, *options)
    check_tensor(_OP, "input", input)
    dims = as_one_or_more_ints(_OP, "dim", as_constant(_OP, "dim", dim), _INTS)
    is_named = isinstance(padding, str)
    operator = ops.rolling if input.is_floating_point() else ops._rolling_v2
    result = (operator.dims if is_named else operator.pads)(
        input,
        as_function_name(_OP, function),
        as_one_or_more_ints(_OP, "window", window, _INTS),
        dims,
        as_one_or_more_ints(_OP, "stride", stride, _INTS),
        padding if is_named else as_flat_pads(_OP, padding, len(dims)),
        None if min_count is None else as_int(_OP, "min_count", min_count, "an int or None"),
        as_real(_OP, "correction", correction),
        None if q is None else as_real(_OP, "q", q),
    )
    return cast(Tensor, result)


declare(Along("dim"), ops.rolling, across=BY_COMPOSITE)
declare(Along("dims"), ops._rolling, across=Across(borders.rolling))
declare(Along("dims"), ops._rolling_gradient, ops._rolling_tangent, ops._rolling_picks)
