"""ewm."""

from typing import cast

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._runtime.entries import Entry, entry_to, scripts_as_operator
from ..._runtime.library import ops
from ..._transforms import dtensor
from ..._transforms.core_dims import Along, declare
from ..._transforms.fx import has_proxy, record
from ..arguments import as_dim, as_int, as_real, check_tensor
from ..reduce import ReduceFunction, as_function_name
from . import sharded

_OP = "ewm"
_ENTRY: Entry[Tensor] = entry_to(_OP)


@scripts_as_operator
def ewm(
    input: Tensor, function: ReduceFunction | str, alpha: float, dim: int = -1, min_count: int = 1
) -> Tensor:
    """An exponentially weighted statistic of the numbers up to each position. NaN is skipped.

    This is pandas' `ewm(alpha=alpha)`: a number k positions back has the weight (1 - alpha)^k, and
    a gap repeats the last result. Unlike there, an infinity is a value.

    Args:
        input: A tensor. The result has its shape and dtype, or the default float for integers.
        function: "mean", or the unbiased "var" or "std". Those are NaN until two numbers have
            weight, and so always if `alpha` is 1.
        alpha: How fast weights decay, in (0, 1].
        dim: The dim to run along.
        min_count: The result is NaN until this many numbers have come.

    >>> ewm(torch.tensor([1.0, torch.nan, 3.0]), "mean", 0.5)
    tensor([1.0000, 1.0000, 2.6000])
    """
    options = function, alpha, dim, min_count
    if not is_dynamo_compiling() and (result := _ENTRY(input, *options)) is not None:
        return result
    if has_proxy(input, options):
        return record(ewm, input, *options)
    check_tensor(_OP, "input", input)
    result = ops.ewm.default(
        input,
        as_function_name(_OP, function),
        as_real(_OP, "alpha", alpha),
        as_dim(_OP, "dim", dim),
        as_int(_OP, "min_count", min_count),
    )
    return cast(Tensor, result)


declare(Along("dim"), ops.ewm, across=dtensor.BY_COMPOSITE)
declare(Along("dim"), ops._ewm, across=dtensor.Across(sharded.ewm))
declare(Along("dim"), ops._ewm_carry, across=dtensor.Across(sharded.carry))
dtensor.register_composite(ops._ewm_gradient)
dtensor.register(dtensor.unsharded, ops._ewm_summary, ops._ewm_after)
