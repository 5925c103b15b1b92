"""Windows for `test_bad_input.py`, whose numbers may be near 2^61, and their references."""

import functools
import math

import torch

from tests.families.window import vast_reference
from tests.families.window.reference import COMPUTATIONS
from tests.support.bad_input.spoilers import EDGES
from tests.support.entry import Fuzzing, Helper, PrivateOperator
from tests.support.samples import small_shape
from tests.support.tensors import DTYPES, FLOATS


def extreme_window(rng, size):
    """A legal row of geometry with few outputs, though any of its numbers may be near 2^61."""

    def step(limit=2**61):
        return rng.choice([n for n in [1, 1, 1, 2, 3, 5, *EDGES, limit] if n <= limit])

    window = step()
    window_dilation = step(2**63 - 1 if window == 1 else (2**61 - 1) // (window - 1))
    base_dilation = step(2**63 - 1 if size <= 1 else (2**61 - 1) // (size - 1))
    extent = (window - 1) * window_dilation + 1
    length = (size - 1) * base_dilation + 1 if size else 0
    low = rng.choice([0, 1, -1, extent - 1, extent // 2, window_dilation, -base_dilation, step()])
    low = min(max(low, -(2**61)), 2**61)
    stride = rng.choice([step(2**63 - 1), base_dilation, window_dilation])
    high = rng.randint(0, 4) * stride + extent - length - low
    high = min(max(high, -(2**61)), 2**61)
    stride = max(stride, (length + low + high - extent) // 6)
    return [window, stride, low, high, base_dilation, window_dilation]


def geometry_for(rng, shape):
    return [number for size in shape for number in extreme_window(rng, size)]


def fold_sample(make, rng, computations=("add", "mul", "max", "fmin", "logaddexp"), dtypes=DTYPES):
    computation = rng.choice(computations)
    dtype = rng.choice(FLOATS if computation == "logaddexp" else dtypes)
    shape = small_shape(rng)
    geometry = geometry_for(rng, shape)
    if rng.randint(0, 2):
        return make(*shape, dtype=dtype), make(dtype=dtype), computation, geometry
    batch = [1, 1, 0, 0, 1, 1]
    return make(2, *shape, dtype=dtype), make(2, dtype=dtype), computation, batch + geometry


def picks_sample(make, rng):
    return fold_sample(make, rng, ("max", "min", "fmax", "fmin"), FLOATS)


def exp_sums_sample(make, rng):
    shape, dtype = small_shape(rng), rng.choice(FLOATS)
    exponents, geometry = make(*shape, dtype=dtype), geometry_for(rng, shape)
    shifts = torch.full_like(vast_reference.fold(exponents, 0, "add", geometry), 2)
    return exponents, make(*shape, dtype=dtype), shifts, geometry


def exp_sums(exponents, weights, shifts, geometry):
    """The result is unspecified where an exponent exceeds its shift."""
    is_specified = vast_reference.fold(exponents, -torch.inf, "max", geometry) <= shifts
    sums = vast_reference.exp_sums(exponents, weights, shifts, geometry)
    return sums if is_specified.all() else torch.empty_like(sums, device="meta")


def product_sample(make, rng):
    shape = [rng.choice([1, 1, 2, 4]), *rng.choices([1, 2, 3, 5], k=3)]
    dtype = rng.choice([torch.float32, torch.float64])
    return make(*shape, dtype=dtype), extreme_window(rng, shape[2])


def product_gradient_sample(make, rng):
    x, geometry = product_sample(make, rng)
    return x, make(*vast_reference.product(x, geometry).shape, dtype=x.dtype), geometry


def _flat_window_reference(
    operand, init, computation, window, strides, padding, base, dilation, fuse=True
):
    if isinstance(padding, str):
        options = window, strides, padding, base, dilation
        return _window_reference(operand, init, computation, *options, False)
    ones = [1] * operand.ndim
    padding = padding or [0, 0] * operand.ndim
    lists = window, strides or ones, padding[::2], padding[1::2], base or ones, dilation or ones
    assert not torch.is_tensor(init) or init.ndim == 0
    geometry = [number for row in zip(*lists, strict=True) for number in row]
    return vast_reference.fold(operand, init, computation, geometry)


def _named_pads(sizes, windows, strides, padding):
    pads = []
    for size, window, stride in zip(sizes, windows, strides, strict=True):
        assert min(size + 1, window, stride) >= 1
        total = max((-(-size // stride) - 1) * stride + window - size, 0)
        less, more = total // 2, total - total // 2
        named = {"VALID": (0, 0), "SAME": (less, more), "SAME_LOWER": (more, less)}
        pads.append((named | {"CAUSAL": (window - 1, 0)})[padding.upper()])
    return pads


def _window_reference(operand, init, computation, window, strides, padding, base, dilation, _):
    ones = [1] * operand.ndim
    if isinstance(padding, str):
        extents = [(w - 1) * d + 1 for w, d in zip(window, dilation or ones, strict=True)]
        padding = _named_pads(operand.shape, extents, strides or ones, padding)
    computation = computation.args[0] if callable(computation) else computation
    flat = [pad for low, high in padding for pad in (low, high)]
    return _flat_window_reference(operand, init, computation, window, strides, flat, base, dilation)


def _extreme_window_sample(make, rng):
    """In the registered spelling, with a tensor as the init value."""
    operand, init, computation, geometry = fold_sample(make, rng)
    window, strides, low, high, base, dilation = (geometry[i::6] for i in range(6))
    padding = [pad for pair in zip(low, high, strict=True) for pad in pair]
    return operand, init.flatten()[0], computation, window, strides, padding, base, dilation


def _combine(name, accumulator, element):
    return COMPUTATIONS[name].combine(accumulator, element)


def _calls_back_too_often(operand, init, computation, window, *_):
    """A callable, or a complex operand, takes a call for each position of the window."""
    is_general = callable(computation) or (torch.is_tensor(operand) and operand.is_complex())
    widths = [n for n in window if type(n) is int] if isinstance(window, list) else []
    return is_general and math.prod(widths) > 100


def _registered_sample(make, rng, types):
    if not rng.randint(0, 2):
        return None
    operand, init, *rest = _extreme_window_sample(make, rng)
    if types["padding"] == "str":
        rest[3] = rng.choice(["VALID", "SAME", "SAME_LOWER", "CAUSAL"])
        rest[4] = None  # A base dilation would make the result vast.
    return operand, init if types["init_value"] == "Tensor" else init.item(), *rest, True


def _python_sample(make, rng):
    if not rng.randint(0, 1):
        return None
    operand, init, fold, window, strides, flat, *rest = _extreme_window_sample(make, rng)
    # The others would round at each step, or have torch's derivatives at infinities.
    if fold in ("max", "fmin") and rng.randint(0, 1):
        fold = functools.partial(_combine, fold)
    pairs = list(zip(flat[::2], flat[1::2], strict=True))
    return operand, init, fold, window, strides, pairs, *rest, rng.random() < 0.5


FUZZING = Fuzzing(
    calls=600,  # Windows have the most arguments.
    reference=_window_reference,
    registered_reference=_flat_window_reference,
    sample=_python_sample,
    registered_sample=_registered_sample,
    python_types={"padding": "List[List[int]]", "associative": "bool"},
    is_slow_by_design=_calls_back_too_often,
)

PRIVATE_OPERATORS = [
    PrivateOperator(name, sample, reference, "reduce_window")
    for name, sample, reference in [
        ("_reduce_window", fold_sample, vast_reference.fold),
        ("_window_picks", picks_sample, vast_reference.picks),
        ("_window_select", picks_sample, vast_reference.values_and_picks),
        ("_window_exp_sums", exp_sums_sample, exp_sums),
        ("_window_product", product_sample, vast_reference.product),
        ("_window_product_gradient", product_gradient_sample, vast_reference.product_gradient),
    ]
]

PADTYPE_TO_PADS = Helper(
    "padtype_to_pads",
    dict.fromkeys(["in_shape", "window_shape", "window_strides"], "List[int]") | {"padding": "str"},
    lambda make, rng: ([5, 4], [3, 2], [2, 1], "SAME"),
    _named_pads,
)
