"""lexsort and rank."""

from collections.abc import Sequence
from typing import cast

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._runtime.entries import Entry, entry_to, scripts_as_operator
from ..._runtime.library import ops
from ..._transforms import dtensor
from ..._transforms.core_dims import Along, declare
from ..._transforms.fx import has_proxy, record
from ..arguments import as_dim, as_list, check_tensor

_LEXSORT: Entry[Tensor] = entry_to("lexsort")
_RANK: Entry[Tensor] = entry_to("rank")


@scripts_as_operator
def lexsort(keys: Sequence[Tensor] | Tensor, dim: int = -1) -> Tensor:
    """The int64 indices that sort by several keys. **The last key is the primary one.**

    The result has a key's shape. The sort is ascending and stable, NaNs sort last, and -0 == +0.

    Args:
        keys: One or more tensors of one shape and any dtypes, or one tensor stacked along dim 0.
            A stack has at least 2 dims, so a single 1-d key goes in a list.
        dim: The dim of each key to sort along. The others are batch dims.

    >>> lexsort([torch.tensor([0.5, 0.9, 0.1]), torch.tensor([1, 0, 0])])
    tensor([2, 1, 0])
    """
    if not is_dynamo_compiling() and (result := _LEXSORT(keys, dim)) is not None:
        return result
    if has_proxy(keys, dim):
        return record(lexsort, keys, dim)
    if isinstance(keys, Tensor):
        check_tensor("lexsort", "keys", keys)
        return cast(Tensor, ops.lexsort.stacked(keys, as_dim("lexsort", "dim", dim)))
    tensors = as_list("lexsort", "keys", keys)
    for i, key in enumerate(tensors):
        check_tensor("lexsort", f"keys[{i}]", key)
    return cast(Tensor, ops.lexsort.default(tensors, as_dim("lexsort", "dim", dim)))


@scripts_as_operator
def rank(input: Tensor, dim: int = -1) -> Tensor:
    """Each element's place along `dim`, from 1 for the least. Ties share the mean of their places.

    NaN stays NaN, and takes no place. The result has the input's shape, and no gradient.

    Args:
        input: A tensor. The result has its dtype, or for integers the default floating-point one,
            but at least float32.
        dim: The dim to rank along. The others are batch dims.

    >>> rank(torch.tensor([5.0, torch.nan, 1.0, 5.0]))
    tensor([2.5000,    nan, 1.0000, 2.5000])
    """
    if not is_dynamo_compiling() and (result := _RANK(input, dim)) is not None:
        return result
    if has_proxy(input, dim):
        return record(rank, input, dim)
    check_tensor("rank", "input", input)
    return cast(Tensor, ops.rank.default(input, as_dim("rank", "dim", dim)))


declare(Along("dim"), ops.lexsort.default, ops._lexsort, ops.rank, ops._rank)
dtensor.register_stacked(ops.lexsort.stacked, "keys")
