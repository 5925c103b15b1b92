"""Indices into a block of a tensor, as indices into the whole."""

from collections.abc import Sequence

from torch import Tensor

from .._transforms.cuts import Run


def into_whole(indices: Tensor, block: Sequence[Run], sizes: Sequence[int]) -> Tensor:
    """Both are row-major over the dims of `block` and `sizes`, and -1 stands for none."""
    rest, whole, step = indices, indices.new_zeros(()), 1
    for run, size in zip(block[:0:-1], sizes[:0:-1], strict=True):
        length = max(run.length, 1)
        rest, whole = rest // length, whole + (rest % length + run.start) * step
        step *= size
    return indices.where(indices < 0, whole + (rest + block[0].start) * step)
