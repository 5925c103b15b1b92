"""`reduce_window` with the named computations."""

import functools
import itertools
import operator
import random
from math import inf, nan

import pytest
import torch

import evox_ops
from evox_ops import padtype_to_pads, reduce_window
from tests.families.window.reference import ALIASES, COMPUTATIONS
from tests.families.window.table import random_geometry, window_sample
from tests.support.checks import (
    Match,
    accepted_names,
    assert_matches,
    gradient,
    import_with,
    operators_called,
    refuses,
)
from tests.support.known_answers import KnownAnswer, check_known_answers, floats
from tests.support.table import for_each_operator
from tests.support.tensors import DTYPES, LAYOUTS, VALUES, WIDE_UNSIGNED, Maker, limits


def window(operand, *args, gives, gradient=None, dtype=torch.float32, **options):
    def function(operand):
        return reduce_window(operand, *args, **options)

    gradient = None if gradient is None else floats(gradient)
    operand, gives = (torch.as_tensor(x, dtype=dtype) for x in (operand, gives))
    return KnownAnswer(function, operand, gives=gives, gradient=gradient)


GRID = torch.arange(1.0, 8193.0).view(64, 128)
GRID_WITH_HOLES = torch.stack([GRID[1::2], torch.full((32, 128), -inf)], -1).view(32, 256)[:, :-1]

KNOWN_ANSWERS = {
    "products": window(range(10), 1, "mul", [2], gives=[0, 2, 6, 12, 20, 30, 42, 56, 72]),
    "init counts once whatever the padding": window(
        [1, 2, 4], 100, "add", [2], padding=[(2, 2)], gives=[100, 101, 103, 106, 104, 100]
    ),
    "init takes part in a maximum": window([-1, -2, -4], 0, "max", [2], gives=[0, 0]),
    "a uint16 image": window(
        [[1, 65535, 2, 3]], -inf, "max", [1, 2], dtype=torch.uint16, gives=[[65535, 65535, 3]]
    ),
    "init wins a tie": window([0, 1], 0, "max", [1], gives=[0, 1], gradient=[0, 1]),
    "an outlier leaves no trace": window([1e16, 1, 0, 0, 0], 0, "add", [2], gives=[1e16, 1, 0, 0]),
    "infinity leaves no trace": window([1, inf, 1, 2, 3], 0, "add", [2], gives=[inf, inf, 3, 5]),
    "16-bit floats accumulate in float32": window(
        [1] * 513, 0, "add", [512], dtype=torch.bfloat16, gives=[512, 512]
    ),
    "NaN propagates": window(
        [1, 2, nan, 2, 1], -inf, "max", [3], padding="SAME", gives=[2, nan, nan, nan, 2]
    ),
    "fmax skips NaN, in init too": window([1, nan, nan], nan, "fmax", [2], gives=[1, nan]),
    "a negative pad crops": window([1, 2, 4, 8], 0, "add", [1], [1], [(-1, 0)], gives=[2, 4, 8]),
    "cropping everything": window([1, 2], 0, "add", [1], padding=[(-2, -3)], gives=[]),
    "cropping into the padding": window([1, 2], 7, "add", [1], padding=[(-3, 3)], gives=[7, 7]),
    "holes stay in a pooling": window(
        GRID, -inf, "max", [2, 1], [2, 1], base_dilation=[1, 2], gives=GRID_WITH_HOLES
    ),
    "SAME around a dilated window": window(
        [7], 0, "add", [3], padding="same", window_dilation=[4], gives=[7]
    ),
    "VALID with no room": window([7], 0, "add", [3], window_dilation=[4], gives=[]),
    "dilation at the 32-bit limit": window(
        [1, 2], 0, "add", [1], window_dilation=[2**31 - 1], gives=[1, 2]
    ),
    "gradient of a dilated maximum": window(
        [1, 5, 2, 4], -inf, "max", [2], window_dilation=[2], gives=[2, 5], gradient=[0, 1, 1, 0]
    ),
    "gradient of a callable": window(
        [1, 2, 4], 0, lambda a, b: a + b, [2], gives=[3, 6], gradient=[1, 2, 1]
    ),
    "running total": window([1, 2, 4, 8], 0, "add", [4], padding=[(3, 0)], gives=[1, 3, 7, 15]),
    "vast window, stride and padding": window(
        [1, 2], 0, "add", [2**40], [2**40], [(2**40 - 1, 2**41)], gives=[1, 2, 0], gradient=[1, 1]
    ),
    "vast holes": window(
        [1, 2, 4], 0, "max", [2**40 + 1], [2**40], base_dilation=[2**40], gives=[2, 4]
    ),
}

X = torch.ones(4)
REFUSALS = [
    ({"operand": [1.0]}, TypeError, "operand"),
    ({"init_value": X}, ValueError, "init_value"),
    ({"init_value": None}, TypeError, "init_value"),
    ({"operand": X.int(), "init_value": nan}, ValueError, "init_value"),
    ({"operand": X.bool(), "init_value": torch.tensor(nan)}, ValueError, "init_value"),
    ({"computation": "median"}, ValueError, "computation"),
    ({"computation": 3}, TypeError, "computation"),
    ({"computation": "xor"}, TypeError, "operand|computation"),
    ({"computation": "logaddexp", "operand": X.int()}, TypeError, "operand|computation"),
    *(
        ({name: bad}, error, name)
        for name in ["window_dimensions", "window_strides", "base_dilation", "window_dilation"]
        for bad, error in [([0], ValueError), ([-1], ValueError), ([1, 1], ValueError)]
    ),
    ({"window_dimensions": []}, ValueError, "window_dimensions"),
    ({"window_dimensions": [1.5]}, TypeError, "window_dimensions"),
    ({"padding": "FULL"}, ValueError, "padding"),
    ({"padding": [(1, 1), (1, 1)]}, ValueError, "padding"),
    ({"padding": [(1, 1, 1)]}, ValueError, "padding"),
    ({"padding": [(2**62, 2**62)]}, ValueError, "padding"),
    ({"base_dilation": [2**62]}, ValueError, "base_dilation"),
    ({"window_dimensions": [2**40], "window_dilation": [2**40]}, ValueError, r"window_\w+"),
    (
        {"operand": X[None], "window_dimensions": [1, 1], "padding": [(0, 2**40)] * 2},
        ValueError,
        "shape",
    ),
]

CALLABLES = {
    "add": [torch.add, operator.add],
    "mul": [torch.mul, operator.mul],
    "max": [torch.maximum, evox_ops.maximum],
    "min": [torch.minimum, evox_ops.minimum],
    "fmax": [torch.fmax],
    "fmin": [torch.fmin],
    "logaddexp": [torch.logaddexp],
    "and": [torch.bitwise_and, operator.and_],
    "or": [torch.bitwise_or, operator.or_],
    "xor": [torch.bitwise_xor, operator.xor],
}

for_each_computation = for_each_operator(lambda op: op.family == "window")


@pytest.mark.quick
@pytest.mark.parametrize("name", KNOWN_ANSWERS)
def test_known_answer(name, device):
    check_known_answers({name: KNOWN_ANSWERS[name]}, device)


@pytest.mark.inductor
def test_known_answers_compiled(compiled, device):
    check_known_answers(KNOWN_ANSWERS, device, lambda f: compiled(f, backend="inductor"))


@pytest.mark.quick
@pytest.mark.parametrize("computation", ["add", lambda a, b: a + b], ids=["named", "callable"])
@pytest.mark.parametrize(("change", "error", "argument"), REFUSALS)
def test_refusal(computation, change, error, argument):
    good = {"operand": X, "init_value": 0, "computation": computation, "window_dimensions": [2]}
    with refuses("reduce_window", error, argument):
        reduce_window(**good | change)


@pytest.mark.quick
def test_every_computation_has_a_reference():
    assert accepted_names(lambda name: reduce_window(X, 0, name, [2])) == {*COMPUTATIONS, *ALIASES}


def test_registered_form_has_defaults_and_flat_padding(device):
    registered, x = torch.ops.evox_ops.reduce_window, floats([1, 2, 4]).to(device)
    assert registered(x, 0, "add", [2]).tolist() == [3, 6]
    assert registered(x, 0, "add", [2], padding=[1, 0]).tolist() == [1, 3, 6]
    with refuses("reduce_window", ValueError, "padding"):
        registered(x, 0, "add", [2], padding=[1])


@for_each_computation
def test_random_geometries_match_the_naive_loop(op, device):
    rng = random.Random(op.variant)
    for seed in range(200):
        make = Maker(rng.choice(op.dtypes), device, VALUES, LAYOUTS, seed)
        sample = op.samples.random(make, rng)
        op.check(reduce_window(*sample), sample)


@pytest.fixture
def jax_reference():
    return import_with("jax", "tests.families.window.jax_reference")


@for_each_computation
def test_random_geometries_match_jax(op, jax_reference, device):
    rng = random.Random(op.variant)
    make = Maker(torch.float64 if op.differentiable else torch.int32, device)
    samples = [window_sample(make, op.variant, random_geometry(rng, crop=False)) for _ in range(30)]
    for sample, expected in zip(samples, jax_reference.reduce_windows(samples), strict=True):
        assert_matches(reduce_window(*sample), expected, op.match, sample)


@pytest.mark.parametrize("padding", ["VALID", "SAME", "SAME_LOWER"])
def test_padtype_to_pads_matches_jax(padding, jax_reference):
    geometry = list(zip(*itertools.product(range(8), range(1, 7), range(1, 5)), strict=True))
    expected = [tuple(pair) for pair in jax_reference.padtype_to_pads(*geometry, padding)]
    assert padtype_to_pads(*geometry, padding.lower()) == expected


@pytest.mark.parametrize(
    ("args", "argument"),
    [
        (([4], [2], [1], "FULL"), "padding"),
        (([4], [2, 2], [1], "SAME"), "window_shape"),
        (([4], [2], [0], "SAME"), "window_strides"),
    ],
)
def test_padtype_to_pads_refusal(args, argument):
    with refuses("padtype_to_pads", ValueError, argument):
        padtype_to_pads(*args)


@for_each_computation
def test_aliases_and_matching_callables_run_the_native_kernel(op, device):
    sample = operand, init_value, _, *geometry = op.samples.typical(
        Maker(op.default_dtype, device), 4, 5
    )
    native = operators_called(lambda: reduce_window(*sample))
    for spelling in [*COMPUTATIONS[op.variant].aliases, *CALLABLES.get(op.variant, [])]:
        call = functools.partial(reduce_window, operand, init_value, spelling, *geometry)
        op.check(call(), sample)
        assert operators_called(call) == native, spelling


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if not dtype.is_floating_point])
@pytest.mark.parametrize("computation", ["max", lambda a, b: a + b], ids=["named", "callable"])
@pytest.mark.parametrize("spell", [float, lambda x: floats(x, torch.float64)], ids=["number", "0d"])
def test_init_value_truncates_and_saturates(dtype, computation, spell, device):
    lowest, highest = limits(dtype)
    cases = {-inf: lowest, inf: highest, 2.0**63: highest, -1e30: lowest, 1.9: 1, -0.9: 0, 0.9: 0}
    nothing = torch.zeros(0, dtype=dtype, device=device)
    for init_value, expected in cases.items():
        result = reduce_window(nothing, spell(init_value), computation, [1], padding=[(1, 0)])
        assert_matches(result, torch.tensor([expected], dtype=dtype), sample=init_value)


@pytest.mark.parametrize("width", [3, 100, 4_000])
@pytest.mark.parametrize("outlier", [inf, nan, 1e30])
@pytest.mark.parametrize("columns", [1, 40])
def test_outlier_affects_only_the_windows_that_hold_it(width, outlier, columns, device):
    x = torch.ones(10_000, columns, device=device)
    x[5_000] = outlier
    expected = torch.full((10_001 - width, columns), float(width))
    expected[5_001 - width : 5_001] = outlier
    assert_matches(reduce_window(x, 0, "add", [width, 1]), expected)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int32, torch.float64], ids=str)
@pytest.mark.parametrize("dilation", [1, 3])
def test_every_width_up_to_several_vectors(dtype, dilation):
    """Where one way of sliding hands over to the next depends on the lanes in a vector."""
    x = (torch.rand(1_500) ** 20 * 255).to(torch.uint8).to(dtype)
    for width in range(1, 300):
        taps = x.unfold(0, (width - 1) * dilation + 1, 1)[:, ::dilation]
        for computation, expected in [("max", taps.amax(1)), ("add", taps.sum(1, dtype=dtype))]:
            result = reduce_window(x, 0, computation, [width], window_dilation=[dilation])
            assert_matches(result, expected, sample=(computation, width))


def test_running_total_and_maximum_of_a_million_elements(device):
    # At a cost proportional to the window, this would not finish.
    count = 10**6
    ramp = torch.arange(1, count + 1, dtype=torch.float64, device=device)

    def running(computation):
        return lambda x: reduce_window(x, 0, computation, [count], padding=[(count - 1, 0)])

    assert_matches(running("add")(ramp), ramp.cumsum(0))
    assert_matches(gradient(running("add"), ramp), ramp.flip(0))
    assert_matches(running("max")(ramp), ramp)
    assert_matches(gradient(running("max"), ramp), torch.ones_like(ramp))


def test_logaddexp_keeps_small_windows_beside_huge_values(device):
    x = floats([3e38, -1000, -1000, 1000, 1000]).to(device)
    expected = floats([3e38, -999.30685, 1000, 1000.69315])
    assert_matches(reduce_window(x, -inf, "logaddexp", [2]), expected, Match.UP_TO_ROUNDING)


@pytest.mark.parametrize("dtype", WIDE_UNSIGNED)
def test_init_value_saturates_to_a_wide_unsigned_dtype(dtype, device):
    nothing, highest = torch.empty(0, dtype=dtype, device=device), limits(dtype)[1]
    numbers = [-inf, -1, 2.9, 70_000, 2**32, 2**63 - 1, 2**63 + 1, 1.5 * 2**63, 2**64, 2.0**64, inf]
    for number in numbers:
        exact = (
            torch.float64 if type(number) is float else torch.int64 if number < 0 else torch.uint64
        )
        for init in [number] if number == 2**64 else [number, torch.tensor(number, dtype=exact)]:
            result = reduce_window(nothing, init, "max", [1], padding=[(1, 0)])
            assert result.tolist() == [int(min(max(number, 0), highest))], init
