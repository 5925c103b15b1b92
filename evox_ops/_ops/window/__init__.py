"""reduce_window and padtype_to_pads."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._runtime import private
from ..._runtime.entries import entry_to, scripts_as
from ..._runtime.library import ops
from ..._transforms.fx import has_proxy, record, trace_computation, tracer_of, unpack
from ..._transforms.numpy_numbers import from_numpy
from ..._transforms.symbolic import has_shape, holds, is_jit_tracing, is_known
from ..arguments import (
    as_bool,
    as_constant,
    as_flat_pads,
    as_ints,
    as_number,
    check_tensor,
    exceeds_int64,
    number_as_tensor,
    refuse_type,
)
from ..elementwise import maximum, minimum
from . import rules
from .associative import fold_by_doubling
from .general import fold_by_callable, fold_by_position
from .named import Geometry, fold_by_name

Padding = str | Sequence[Sequence[int]]

_OP = "reduce_window"
_ENTRY = entry_to("_spelled_reduce_window")

_NAMED_CALLABLES: tuple[tuple[str, tuple[Callable[..., Any], ...]], ...] = (
    ("add", (torch.add, operator.add)),
    ("mul", (torch.mul, torch.multiply, operator.mul)),
    ("max", (torch.maximum, torch.max, maximum)),
    ("min", (torch.minimum, torch.min, minimum)),
    ("fmax", (torch.fmax,)),
    ("fmin", (torch.fmin,)),
    ("logaddexp", (torch.logaddexp,)),
    ("and", (torch.bitwise_and, operator.and_)),
    ("or", (torch.bitwise_or, operator.or_)),
    ("xor", (torch.bitwise_xor, operator.xor)),
)
_NAMES_BY_ID = {id(f): name for name, functions in _NAMED_CALLABLES for f in functions}
_ARITHMETIC: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": torch.add,
    "sum": torch.add,
    "mul": torch.mul,
    "prod": torch.mul,
    "multiply": torch.mul,
}
_BITWISE = ("and", "or", "xor")


def _per_dim(op: str, name: str, values: object, rank: int) -> list[int]:
    """One positive int per dim."""
    ints = as_ints(op, name, values)
    if len(ints) != rank:
        raise ValueError(f"evox_ops.{op}: {name} is {ints}, expected {rank} numbers, one per dim")
    for dim, value in enumerate(ints):
        if holds(value < 1):
            raise ValueError(f"evox_ops.{op}: {name}[{dim}] is {value}, expected at least 1")
    return ints


def _named_pads(
    op: str, sizes: Sequence[int], windows: Sequence[int], strides: Sequence[int], padding: str
) -> list[tuple[int, int]]:
    """As csrc/ops/window/padding.cpp, since Dynamo can call no operator that returns ints."""
    kind = padding.upper()
    if kind == "VALID":
        return [(0, 0) for _ in sizes]
    if kind == "CAUSAL":
        return [(window - 1, 0) for window in windows]
    if kind not in ("SAME", "SAME_LOWER"):
        raise ValueError(
            f"evox_ops.{op}: padding is {padding!r}, "
            "expected one of valid, same, same_lower, causal"
        )
    pads = []
    for size, window, stride in zip(sizes, windows, strides, strict=True):
        # The same as max((ceil(size / stride) - 1) * stride + window - size, 0), but a constant
        # for stride 1 even when the size is symbolic.
        total = window - 1 if is_known(stride == 1) else window - 1 - (size + stride - 1) % stride
        # Only where it matters, since a symbolic max ties an exported program to one remainder.
        if not is_known(window >= stride):
            total = torch.sym_max(total, 0)
        less, more = total // 2, total - total // 2
        pads.append((less, more) if kind == "SAME" else (more, less))
    return pads


def padtype_to_pads(
    in_shape: Sequence[int],
    window_shape: Sequence[int],
    window_strides: Sequence[int],
    padding: str,
) -> list[tuple[int, int]]:
    """The (low, high) pads, one pair per dim, that a named padding stands for.

    Args:
        in_shape: The operand's shape, before any base dilation.
        window_shape: The window's shape, after window dilation.
        window_strides: One stride per dim.
        padding: "VALID" pads nothing. "SAME" pads so that there are ceil(size / stride) windows,
            with any odd cell at the high end, and "SAME_LOWER" puts it at the low end. "CAUSAL"
            pads only the low end, so that each window ends at its own element.

    >>> padtype_to_pads((8, 8), (3, 2), (1, 1), "SAME")
    [(1, 1), (0, 1)]
    """
    if has_proxy(in_shape, window_shape, window_strides, padding):
        return record(padtype_to_pads, in_shape, window_shape, window_strides, padding)
    op = "padtype_to_pads"
    if not isinstance(padding, str):
        refuse_type(op, "padding", padding, "a string")
    sizes = as_ints(op, "in_shape", in_shape)
    if any(holds(size < 0) for size in sizes):
        raise ValueError(f"evox_ops.{op}: in_shape is {sizes}, expected no negative size")
    windows = _per_dim(op, "window_shape", window_shape, len(sizes))
    strides = _per_dim(op, "window_strides", window_strides, len(sizes))
    return _named_pads(op, sizes, windows, strides, padding)


def _geometry(
    shape: Sequence[int],
    window_dimensions: Sequence[int],
    window_strides: Sequence[int] | None,
    padding: Padding,
    base_dilation: Sequence[int] | None,
    window_dilation: Sequence[int] | None,
) -> Geometry:
    def or_ones(name: str, values: Sequence[int] | None) -> list[int]:
        return [1] * len(shape) if values is None else _per_dim(_OP, name, values, len(shape))

    windows = _per_dim(_OP, "window_dimensions", window_dimensions, len(shape))
    strides = or_ones("window_strides", window_strides)
    dilations = or_ones("window_dilation", window_dilation)
    if isinstance(padding, str):
        spans = [(size - 1) * step + 1 for size, step in zip(windows, dilations, strict=True)]
        padding = _named_pads(_OP, shape, spans, strides, padding)
    pads = as_flat_pads(_OP, padding, len(shape))
    return Geometry(windows, strides, pads, or_ones("base_dilation", base_dilation), dilations)


def _name_of(computation: object) -> str | None:
    if isinstance(computation, str):
        return computation
    if not callable(computation):
        refuse_type(_OP, "computation", computation, "a name or a callable")
    if computation is max or computation is min:
        name = "max" if computation is max else "min"
        raise TypeError(
            f"evox_ops.{_OP}: computation is Python's {name}, which compares whole tensors, "
            f"expected '{name}' or an elementwise function"
        )
    for name, functions in _NAMED_CALLABLES:
        for function in functions:
            if computation is function:
                return name
    return None


def _leaves_like(name: str, tree: Any, operand: Any) -> list[Any]:
    """The leaves of `tree` in the operand's order. A list matches a tuple; keys have no order."""
    if isinstance(operand, dict):
        if isinstance(tree, dict) and set(tree) == set(operand):
            return [leaf for key in operand for leaf in _leaves_like(name, tree[key], operand[key])]
    elif isinstance(operand, (list, tuple)):
        if isinstance(tree, (list, tuple)) and len(tree) == len(operand):
            pairs = zip(tree, operand, strict=True)
            return [leaf for pair in pairs for leaf in _leaves_like(name, *pair)]
    elif not isinstance(tree, (dict, list, tuple)):
        return [tree]
    raise ValueError(
        f"evox_ops.{_OP}: {name} has the structure {private.tree_map(lambda _: '*', tree)}, "
        f"expected {private.tree_map(lambda _: '*', operand)} like operand, where * is a leaf"
    )


def _as_init(init: Any, operand: Tensor, name: str | None) -> Any:
    """The operator's numbers are int64, so what becomes of a larger int is settled here."""
    if isinstance(init, Tensor):
        return init
    is_inexact = operand.is_floating_point() or operand.is_complex()
    number = init if is_dynamo_compiling() and operand.dtype != torch.uint64 else from_numpy(init)
    if is_inexact or type(number) is not int or not exceeds_int64(number):
        return as_number(_OP, "init_value", init, (operand,))
    kind = (name or "").lower()
    if kind in _ARITHMETIC:
        raise ValueError(
            f"evox_ops.{_OP}: init_value is {number}, expected a number that it holds exactly "
            f"for '{name}' on an operand of dtype {str(operand.dtype).removeprefix('torch.')}"
        )
    if kind in _BITWISE and operand.dtype != torch.bool:
        return (number + 2**63) % 2**64 - 2**63
    if operand.dtype == torch.uint64 and number > 0:
        return number_as_tensor(min(number - 2**64, -1)).to(torch.uint64)
    return as_number(_OP, "init_value", init, (operand,))


@scripts_as("_spelled_reduce_window")
def reduce_window(
    operand: Any,
    init_value: Any,
    computation: str | Callable[[Any, Any], Any],
    window_dimensions: Sequence[int],
    window_strides: Sequence[int] | None = None,
    padding: Padding = "VALID",
    base_dilation: Sequence[int] | None = None,
    window_dilation: Sequence[int] | None = None,
    associative: bool = False,
) -> Any:
    """Fold each window of a tensor of any rank, as `jax.lax.reduce_window` does.

    Each output starts from `init_value` and takes in its window's real elements in row-major order.
    Padding and dilation holes are skipped, so `init_value` counts exactly once.

    Args:
        operand: A tensor, or a tree (tuples, lists, dicts) of tensors of one shape.
        init_value: A number or a 0-d tensor, or a matching tree of them. It is converted to the
            operand's dtype. For integers, "and", "or" and "xor" keep its low bits, "add" and "mul"
            refuse what does not fit, and the rest truncate and saturate, so -inf suits them too.
        computation: "add", "mul", "max", "min", "fmax", "fmin", "logaddexp", "and", "or" or "xor",
            or a matching callable such as `torch.add`: these run a kernel whose cost hardly depends
            on the window. Any other `f(accumulator, element)` is called on whole tensors or trees,
            once per window position.
        window_dimensions: The window's size in each dim.
        window_strides: The step between windows in each dim. None means ones, here and below.
        padding: "VALID", "SAME", "SAME_LOWER", "CAUSAL", or a (low, high) pair per dim. A negative
            pad crops.
        base_dilation: The spacing of the operand's elements.
        window_dilation: The spacing of the window's positions.
        associative: A promise that f(f(a, b), c) = f(a, f(b, c)). A callable then runs O(log w)
            times for each dim. It need not commute.

    Returns:
        A tensor of the operand's dtype, or a tree of them. Without dilation, a dim of size n gives
        (n + pads - window) // stride + 1 outputs.

    >>> reduce_window(torch.arange(8).view(2, 4), 0, "max", (2, 2), (2, 2))  # Max pooling.
    tensor([[5, 7]])
    """
    options = window_dimensions, window_strides, padding, base_dilation, window_dilation
    if not is_dynamo_compiling():
        named = _NAMES_BY_ID.get(id(computation), computation)
        if (result := _ENTRY(operand, init_value, named, *options, associative)) is not None:
            return result
    return _in_general(operand, init_value, computation, options, associative)


def _in_general(
    operand: Any, init_value: Any, computation: Any, options: Sequence[Any], associative: bool
) -> Any:
    window_dimensions = options[0]
    if has_proxy(operand, init_value, computation, options, associative):
        return _record_window(operand, init_value, computation, (*options, associative))
    method = fold_by_doubling if as_bool(_OP, "associative", associative) else fold_by_position
    leaves, structure = (
        ([operand], None) if isinstance(operand, Tensor) else private.tree_flatten(operand)
    )
    if not leaves:
        raise ValueError(f"evox_ops.{_OP}: operand is an empty tree, expected at least one tensor")
    for leaf in leaves:
        check_tensor(_OP, "operand", leaf)
        if leaf is not leaves[0] and not has_shape(leaf, leaves[0].shape):
            raise ValueError(
                f"evox_ops.{_OP}: a tensor in operand has shape {list(leaf.shape)}, "
                f"expected {list(leaves[0].shape)} like the first"
            )
    name = _name_of(computation)
    inits = [
        _as_init(init, leaf, name)
        for leaf, init in zip(leaves, _leaves_like("init_value", init_value, operand), strict=True)
    ]
    if name is None or any(leaf.is_complex() for leaf in leaves):
        # The graph holds a call for each position.
        window_dimensions = as_constant(_OP, "window_dimensions", window_dimensions)

    def as_tree(tensors: list[Tensor]) -> Any:
        return tensors[0] if structure is None else private.tree_unflatten(tensors, structure)

    if is_jit_tracing():
        return as_tree([_fold_traced(x, inits[i], name, options) for i, x in enumerate(leaves)])
    geometry = _geometry(leaves[0].shape, window_dimensions, *options[1:])

    def step(accumulators: list[Tensor], elements: list[Tensor]) -> list[Tensor]:
        assert callable(computation)
        result = computation(as_tree(accumulators), as_tree(elements))
        return _leaves_like("the result of computation", result, operand)

    if name is None:
        return as_tree(fold_by_callable(leaves, inits, step, geometry, method))
    pairs = zip(leaves, inits, strict=True)
    return as_tree([_fold_leaf(*pair, computation, name, geometry) for pair in pairs])


def _fold_traced(operand: Tensor, init: Any, name: str | None, options: Sequence[Any]) -> Any:
    """For torch.jit.trace, which would keep what Python works out from this operand's shape."""
    if name is None or operand.is_complex():
        what = "computation is a callable" if name is None else "operand is complex"
        raise TypeError(
            f"evox_ops.{_OP}: {what}, expected a named computation of real numbers under "
            "torch.jit.trace. Use torch.export"
        )
    padding, rank = options[2], operand.dim()
    geometry = _geometry([1] * rank, *options)
    if not isinstance(padding, str):
        return fold_by_name(operand, init, name, geometry)
    op = ops.reduce_window.Tensor_named if isinstance(init, Tensor) else ops.reduce_window.named
    return op(operand, init, name, *geometry[:2], padding, *geometry[3:])


def _record_window(operand: Any, init_value: Any, computation: Any, options: Sequence[Any]) -> Any:
    if not has_proxy(computation) and _name_of(computation) is None:
        computation = trace_computation(
            tracer_of(operand, init_value, options), computation, operand
        )
    return unpack(record(reduce_window, operand, init_value, computation, *options), operand)


def _fold_leaf(
    operand: Tensor, init: Any, computation: Any, name: str, geometry: Geometry
) -> Tensor:
    # Torch defines no other named callable on complex numbers, so the operator refuses the rest.
    if operand.is_complex() and (name.lower() in _ARITHMETIC or computation is torch.logaddexp):
        function = _ARITHMETIC.get(name.lower(), computation)
        return fold_by_callable([operand], [init], lambda a, b: [function(a[0], b[0])], geometry)[0]
    return fold_by_name(operand, init, name, geometry)


rules.register()
