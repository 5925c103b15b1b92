"""The ONNX graph of `_lexsort`."""

from collections.abc import Sequence

from ..._runtime.library import ops
from ..._transforms.onnx import (
    INT64,
    Translations,
    Value,
    opset,
    refuse_uint64,
    widen,
    without_nan,
)


def _lexsort(keys: Sequence[Value], dim: int) -> Value:
    """One stable sort per key, the primary one last. TopK puts the lower index first in a tie."""
    passes = []
    for key in keys:
        refuse_uint64("lexsort", "a key", key)
        if key.dtype.is_floating_point():
            passes += [without_nan(widen(key), 0.0), opset.Cast(opset.IsNaN(widen(key)), to=INT64)]
        else:
            passes.append(widen(key))
    # An empty dim gets one element, since TopK crashes ONNX Runtime 1.23 on an empty tensor.
    shape, zeros = opset.Shape(keys[0]), opset.Constant(value_ints=[0] * len(keys[0].shape))
    pads = opset.Concat(zeros, opset.Cast(opset.Equal(shape, 0), to=INT64), axis=0)
    passes = [opset.Pad(key, pads) for key in passes]
    length = opset.Shape(passes[0], start=dim, end=dim + 1)

    def argsort(x: Value) -> Value:
        return opset.TopK(x, length, axis=dim, largest=0, sorted=1)[1]

    order = argsort(passes[0])
    for key in passes[1:]:
        order = opset.GatherElements(
            order, argsort(opset.GatherElements(key, order, axis=dim)), axis=dim
        )
    return opset.Slice(order, zeros, shape)


TRANSLATIONS: Translations = {ops._lexsort.default: _lexsort}
