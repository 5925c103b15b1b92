"""Everything that can be called: each registered overload, and each of Python's functions."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable

import torch

import evox_ops
from tests.families.window import vast_reference as vast_window
from tests.families.window.reference import COMPUTATIONS
from tests.support.bad_input import private
from tests.support.bad_input.spoilers import whole_numbers
from tests.support.table import OPERATORS
from tests.support.tensors import LAYOUTS, Maker


@dataclasses.dataclass(frozen=True)
class Target:
    function: Callable
    # Each parameter's type, as a schema spells it.
    types: dict
    # (make, rng) -> good arguments, one for each parameter.
    sample: Callable
    reference: Callable
    # The operators that an error may name, and the arguments.
    speakers: tuple
    argument_names: tuple
    in_python: bool = False
    is_slow_by_design: Callable = lambda *arguments: False


def registered_overloads():
    """Those that take arguments, by names such as "clamp.Scalar"."""
    names = [
        name for name in torch._C._dispatch_get_all_op_names() if name.startswith("evox_ops::")
    ]
    overloads = {}
    for name in sorted(name.removeprefix("evox_ops::") for name in names):
        packet, _, overload = name.partition(".")
        overloads[name] = getattr(getattr(torch.ops.evox_ops, packet), overload or "default")
    return {name: overload for name, overload in overloads.items() if overload._schema.arguments}


def _types_of(overload):
    return {argument.name: str(argument.real_type) for argument in overload._schema.arguments}


@functools.cache
def _table_samples(name):
    """The table's small samples, as pairs of a row and a sample."""
    rows = [op for op in OPERATORS if op.name == name]
    return [
        (op, sample)
        for turn, op in enumerate(rows)
        for dtype in op.dtypes[turn % 3 :: 3 if len(rows) > 1 else 1]
        for sample in op.samples.small(Maker(dtype, "cpu", whole_numbers, LAYOUTS, turn))
    ]


def _flat_window_reference(operand, init, computation, window, strides, padding, base, dilation):
    ones = [1] * operand.ndim
    padding = padding or [0, 0] * operand.ndim
    lists = window, strides or ones, padding[::2], padding[1::2], base or ones, dilation or ones
    assert not torch.is_tensor(init) or init.ndim == 0
    geometry = [number for row in zip(*lists, strict=True) for number in row]
    return vast_window.fold(operand, init, computation, geometry)


def _named_pads(sizes, windows, strides, padding):
    pads = []
    for size, window, stride in zip(sizes, windows, strides, strict=True):
        assert min(size + 1, window, stride) >= 1
        total = max((-(-size // stride) - 1) * stride + window - size, 0)
        less, more = total // 2, total - total // 2
        pads.append(
            {"VALID": (0, 0), "SAME": (less, more), "SAME_LOWER": (more, less)}[padding.upper()]
        )
    return pads


def _window_reference(operand, init, computation, window, strides, padding, base, dilation):
    ones = [1] * operand.ndim
    if isinstance(padding, str):
        extents = [(w - 1) * d + 1 for w, d in zip(window, dilation or ones, strict=True)]
        padding = _named_pads(operand.shape, extents, strides or ones, padding)
    computation = computation.args[0] if callable(computation) else computation
    flat = [pad for low, high in padding for pad in (low, high)]
    return _flat_window_reference(operand, init, computation, window, strides, flat, base, dilation)


def _checked_nan_extreme(reference, input_tensor, dim, keepdim):
    assert -max(input_tensor.ndim, 1) <= dim < max(input_tensor.ndim, 1)
    return reference(input_tensor, dim, keepdim)


def _reference_of(name, in_python):
    reference = next(op.reference for op in OPERATORS if op.name == name)
    if name in ("nanmin", "nanmax"):
        return functools.partial(_checked_nan_extreme, reference)
    return {
        "randint": private.Draws,
        "reduce": private.checked_reduce,
        "reduce_window": _window_reference if in_python else _flat_window_reference,
    }.get(name, reference)


def _extreme_window_sample(make, rng):
    """In the registered spelling, with a tensor as the init value."""
    operand, init, computation, geometry = private.fold_sample(make, rng)
    window, strides, low, high, base, dilation = (geometry[i::6] for i in range(6))
    padding = [pad for pair in zip(low, high, strict=True) for pad in pair]
    return operand, init.flatten()[0], computation, window, strides, padding, base, dilation


def _combine(name, accumulator, element):
    return COMPUTATIONS[name](accumulator, element)


def _calls_back_too_often(operand, init, computation, window, *_):
    """A callable, or a complex operand, takes a call for each position of the window."""
    is_general = callable(computation) or (torch.is_tensor(operand) and operand.is_complex())
    widths = [n for n in window if type(n) is int] if isinstance(window, list) else []
    return is_general and math.prod(widths) > 100


def _private_target(name, overload):
    sample, reference, public = private.PRIVATE_OPERATORS[name]
    types = _types_of(overload)
    public_names = _types_of(getattr(torch.ops.evox_ops, public).default) if public else {}
    speakers = (name, name.removesuffix("_gradient"), public or name)
    return Target(overload, types, sample, reference, speakers, (*types, *public_names))


def _overload_target(name, overload):
    types = _types_of(overload)
    defaults = tuple(argument.default_value for argument in overload._schema.arguments)
    respelled = [(op, op.registered_args(*sample)) for op, sample in _table_samples(name)]
    samples = [
        args + defaults[len(args) :] for op, args in respelled if op.overload(args) == overload
    ]

    def sample(make, rng):
        if name == "reduce_window" and rng.randint(0, 2):
            operand, init, *rest = _extreme_window_sample(make, rng)
            return operand, init if types["init_value"] == "Tensor" else init.item(), *rest
        # Only Python's spelling takes a single dim.
        pairs = zip(rng.choice(samples), types.values(), strict=True)
        return [[x] if type(x) is int and "List" in kind else x for x, kind in pairs]

    return Target(overload, types, sample, _reference_of(name, False), (name,), tuple(types))


def _function_target(name):
    function = getattr(evox_ops, name)
    types = _types_of(getattr(torch.ops.evox_ops, name).default)
    if name == "reduce_window":
        types["padding"] = "List[List[int]]"
    defaults = tuple(p.default for p in inspect.signature(function).parameters.values())

    def sample(make, rng):
        if name == "reduce_window" and rng.randint(0, 1):
            operand, init, fold, window, strides, flat, *rest = _extreme_window_sample(make, rng)
            # The others would round at each step, or have torch's derivatives at infinities.
            if fold in ("max", "fmin") and rng.randint(0, 1):
                fold = functools.partial(_combine, fold)
            pairs = list(zip(flat[::2], flat[1::2], strict=True))
            return operand, init, fold, window, strides, pairs, *rest
        _, args = rng.choice(_table_samples(name))
        return args + defaults[len(args) :]

    target = Target(function, types, sample, _reference_of(name, True), (name,), tuple(types), True)
    if name == "reduce_window":
        return dataclasses.replace(target, is_slow_by_design=_calls_back_too_often)
    # Numbers among the values are promoted first, by an operator that cannot know its caller.
    return dataclasses.replace(target, speakers=(name, "_promote")) if name == "switch" else target


def _reduce_prod(input, dim, keep_dim, name):
    product = private.checked_reduce(input, "multiply", dim, keep_dim).to(input.dtype)
    return product if product.ndim or keep_dim else product[None]


def _reduce_axis(function, x, axis):
    assert axis is None or axis >= 1
    return private.checked_reduce(x, function, axis and axis - 1, keepdim=axis is not None)


def _helper_target(name):
    """The functions that have no registered operator."""
    if name == "padtype_to_pads":
        types = dict.fromkeys(["in_shape", "window_shape", "window_strides"], "List[int]")
        types, good, reference = types | {"padding": "str"}, ([5, 4], [3, 2], [2, 1]), _named_pads
        sample = lambda make, rng: (*good, "SAME")  # noqa: E731
    elif name == "compat.reduce_prod":
        types = {"input": "Tensor", "dim": "Optional[List[int]]", "keep_dim": "bool", "name": "str"}
        sample = lambda make, rng: (make(2, 3), rng.choice([None, 1, [0]]), False, None)  # noqa: E731
        reference = _reduce_prod
    else:
        types = {"x": "Tensor", "axis": "Optional[int]"}
        sample = lambda make, rng: (make(2, 3), rng.choice([None, 1, 2]))  # noqa: E731
        kind = name.removeprefix("compat.Reduce").lower()
        kind = {"mean": "average", "logsum": "log_sum_exp"}.get(kind, kind)
        reference = functools.partial(_reduce_axis, kind)
    function = functools.reduce(getattr, name.split("."), evox_ops)
    return Target(function, types, sample, reference, (name,), tuple(types), True)


_HELPERS = ["padtype_to_pads", *(f"compat.{name}" for name in evox_ops.compat.__all__)]
_FUNCTIONS = sorted({op.name for op in OPERATORS})

NAMES = [
    *(f"torch.ops.evox_ops.{name}" for name in registered_overloads()),
    *(f"evox_ops.{name}" for name in _FUNCTIONS + _HELPERS),
]


@functools.cache
def find_target(full_name):
    """Raises KeyError for a private operator that `private.py` does not know."""
    name = full_name.partition("evox_ops.")[2]
    if full_name.startswith("evox_ops."):
        return _helper_target(name) if name in _HELPERS else _function_target(name)
    build = _private_target if name.startswith("_") else _overload_target
    return build(name.partition(".")[0], registered_overloads()[name])
