"""What Inductor gets in place of `_reduce` and `_rolling` gives the kernels' answers."""

import itertools
from math import inf, nan

import pytest
import torch

from evox_ops import ReduceFunction, nanmax, nanmin, reduce, rolling
from evox_ops._inductor.reductions import Reduction
from evox_ops._inductor.rolling import Rolling
from tests.support.checks import TOLERANCES, Match, assert_matches, gradient
from tests.support.exact import HARD_SERIES, slopes_of_spread
from tests.support.inductor import generated_code, kernel_calls
from tests.support.tensors import DTYPES, FLOATS, LAYOUTS, Maker, ordinary, sparse, special

ops = torch.ops.evox_ops
FUSED = [
    function.value
    for function in ReduceFunction
    if function not in ("multiply", "count", "median", "quantile")
]


def hard_rows(length, dtype=torch.float32, device="cpu"):
    info, generator = torch.finfo(dtype), torch.Generator().manual_seed(0)
    signs = torch.arange(length).double() % 3 - 1
    rows = [torch.full_like(signs, value) for value in (0.1, info.max, -inf, inf, nan, 0)]
    rows += [signs.abs() * info.max / 1.5, signs * info.tiny * 4, signs + 1 / info.eps]
    rows += [torch.where(signs == 0, inf, nan), torch.where(signs == 0, 2, nan)]
    rows += [series(length, 1e4, generator).abs() for series in HARD_SERIES]
    rows += [values([length], torch.float64, generator) for values in (ordinary, special, sparse)]
    return torch.stack(rows).to(device, dtype)


def assert_close_by_row(actual, expected, name):
    """Relative to each row's own size, so that an underflow shows."""
    if expected.is_floating_point():
        assert actual.dtype == expected.dtype, name
        finite = expected.double().nan_to_num(0, 0, 0).abs().reshape(len(expected), -1)
        scale = finite.amax(1).clamp_min(torch.finfo(expected.dtype).tiny)
        scale = scale.view(-1, *[1] * (expected.dim() - 1))
        tolerance = 2 * TOLERANCES[expected.dtype]
        actual, expected = actual / scale, expected / scale
    else:
        tolerance = 0
    torch.testing.assert_close(
        actual, expected, rtol=0, atol=tolerance, equal_nan=True, msg=lambda text: f"{name}: {text}"
    )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_formulas_equal_the_kernel(dtype, device):
    make, count = Maker(dtype, device, (ordinary, special, sparse)), 0
    for function, skip_nan, dims, correction in itertools.product(
        [*FUSED, "nanargmin", "nanargmax"], (False, True), ([0], [2], [0, 2], [0, 1, 2]), (1, 3)
    ):
        x, options = make(3, 4, 50), (function, dims, correction, skip_nan)
        is_private = function.startswith("nan")
        if (formula := Reduction(*options).formula_for(x)) and not (is_private and skip_nan):
            expected, count = ops._reduce(x, *options), count + 1
            assert_matches(formula(x).to(expected.dtype), expected, Match.UP_TO_ROUNDING, options)
    assert count


@pytest.mark.parametrize("length", [7, 3000])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_formulas_on_hard_rows(dtype, length, device):
    x = hard_rows(length, dtype, device)
    for function, skip_nan in itertools.product(FUSED, (False, True)):
        if formula := Reduction(function, [1], 1, skip_nan).formula_for(x):
            expected = ops._reduce(x, function, [1], 1, skip_nan)
            assert_close_by_row(formula(x).to(expected.dtype), expected, function)


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
def test_rolling_formulas_equal_the_kernel(dtype, device):
    x = hard_rows(40, dtype, device)
    for function, window, pads in itertools.product(
        ("mean", "var", "std"), (2, 3, 7), ((0, 0), (1, 0), (9, 2))
    ):
        options = function, [1], [window, 1, *pads], window, 1.0
        actual = Rolling(*options).formula_for(x)(x)
        assert_close_by_row(actual, ops._rolling(x, *options), options)


@pytest.mark.parametrize("skip_nan", [False, True])
def test_captured_gradients_of_spreads_equal_exact_arithmetic(skip_nan, compiled, device):
    generator = torch.Generator().manual_seed(1)
    rows = [series(1_000, size, generator) for series in HARD_SERIES for size in (1e4, 1e7, 1e15)]
    x = torch.stack([*rows, (torch.arange(1_000) == 3) + 2.0**23]).float()
    x[:, 5] = nan if skip_nan else x[:, 5]
    for function in ("var", "std"):
        spread = compiled(lambda x, function=function: reduce(x, function, 1, skip_nan=skip_nan))
        slopes = gradient(spread, x.to(device)).cpu()
        exact = [slopes_of_spread(row.tolist(), function) for row in x]
        expected = torch.tensor(exact, dtype=torch.float64)
        bounds = (expected.abs() + expected.abs().mean(1, True)) * 8 * torch.finfo(x.dtype).eps
        assert ((slopes - expected).abs() <= bounds).all()


def check_chains(cases, x, backend, dynamic=False):
    """Each function gets a formula that broadcasts `x`, and a copy of each row goes unused."""
    weights = torch.cat([x.new_full([len(x)], 0.5), x.new_zeros(len(x))])
    x = torch.cat([x, x])

    def chains(inputs, ones):
        return [function(x * ones) for function, x in zip(cases.values(), inputs, strict=True)]

    def run(function):
        inputs = [x.clone().requires_grad_(x.is_floating_point()) for _ in cases]
        results = function(inputs, x.new_ones(2, 1, 1))
        used = [result[0] for result in results if result.requires_grad]
        torch.autograd.backward(
            used, [weights.expand_as(result.movedim(0, -1)).movedim(-1, 0) for result in used]
        )
        return [(result.detach()[0], x.grad) for result, x in zip(results, inputs, strict=True)]

    torch.compiler.reset()
    compiled = torch.compile(chains, backend=backend, fullgraph=True, dynamic=dynamic)
    outcomes, code = generated_code(lambda: run(compiled))
    for name, actual, expected in zip(cases, outcomes, run(chains), strict=True):
        for got, wanted in zip(actual, expected, strict=True):
            if wanted is not None:
                assert_close_by_row(got, wanted, name)
    return code


def reductions(functions, skips):
    return {
        (function, skip): lambda x, f=function, skip=skip: reduce(x, f, 2, skip_nan=skip)
        for function, skip in itertools.product(functions, skips)
    }


EXTREMES = {
    "nanmin": lambda x: nanmin(x).values,
    "nanmax": lambda x: nanmax(x).values.detach(),
    "indices": lambda x: nanmax(x).indices,
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_captured_gradients_on_hard_rows(dtype, device):
    check_chains(reductions(FUSED, [False, True]), hard_rows(21, dtype, device), "aot_eager")


@pytest.mark.inductor
def test_inductor_on_hard_rows(device):
    cases = reductions(["sum", "mean", "l2", "std", "log_sum_exp", "max", "argmin"], [False])
    cases |= reductions(["var"], [True]) | EXTREMES
    code = check_chains(cases, hard_rows(301, device=device), "inductor")
    assert not kernel_calls(code)


@pytest.mark.slow
@pytest.mark.inductor
@pytest.mark.parametrize(
    ("dtype", "length", "dynamic"),
    [
        (torch.float32, 5, False),
        (torch.float32, 301, True),
        (torch.float64, 67, False),
        (torch.bfloat16, 67, False),
        (torch.float16, 301, False),
    ],
    ids=str,
)
def test_inductor_on_every_function(dtype, length, dynamic, device):
    cases = reductions(FUSED, [False, True]) | EXTREMES
    cases |= {name: lambda x, name=name: rolling(x, name, 3) for name in ("mean", "var", "std")}
    check_chains(cases, hard_rows(length, dtype, device), "inductor", dynamic)


def check_layouts(dtype, functions, compiled, device):
    """Short, long and lone slices, along and across any layout, as a batch that broadcasts."""
    make = Maker(dtype, device, (special, sparse), LAYOUTS)
    dims = itertools.cycle([[0], [2], [0, 2], [1, 2], [1], [0, 1, 2], [-1]])
    calls = [(make(5, 1, 19), name, next(dims), bool(i % 2)) for i, name in enumerate(functions)]

    def chains(calls, ones):
        return torch.vmap(
            lambda one: [reduce(x * one, f, dims, skip_nan=skip) for x, f, dims, skip in calls]
        )(ones)

    ones = torch.ones(2, dtype=dtype, device=device)
    actual = compiled(chains, backend="inductor")(calls, ones)
    assert_matches(actual, chains(calls, ones), Match.UP_TO_ROUNDING)


@pytest.mark.inductor
def test_inductor_on_layouts(compiled, device):
    check_layouts(torch.float32, ["argmax", "min", "argmin", "argmax", "var"], compiled, device)


@pytest.mark.slow
@pytest.mark.inductor
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_inductor_on_every_dtype(dtype, compiled, device):
    functions = FUSED if dtype.is_floating_point else ["sum", "max", "min"] * 3
    check_layouts(dtype, functions, compiled, device)
