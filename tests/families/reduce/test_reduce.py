import itertools
import math
from math import inf, nan

import pytest
import torch

import evox_ops
from evox_ops import ReduceFunction, nanmax, nanmin, reduce
from tests.families.reduce.reference import ALIASES, FUNCTIONS, QUANTILES
from tests.families.reduce.table import input_for
from tests.support.checks import (
    TOLERANCES,
    Match,
    accepted_names,
    assert_matches,
    gradient,
    refuses,
)
from tests.support.known_answers import KnownAnswer, check_known_answers, floats, integers
from tests.support.table import for_each_operator
from tests.support.tensors import LAYOUTS, Maker, channels_last


def roughly(*args, **answer):
    return KnownAnswer(reduce, *args, **answer, match=Match.UP_TO_ROUNDING)


WITH_NAN = floats([[1, 2], [nan, 4]])
MATRIX = floats([[0.2, 0.3, 0.5, 0.9], [0.1, 0.2, 0.6, 0.7]], torch.float64)
CUBE = torch.arange(1.0, 9.0).view(2, 2, 2)

KNOWN_ANSWERS = {
    "nanmin skips NaN": KnownAnswer(nanmin, WITH_NAN, 0, gives=(floats([1, 2]), integers([0, 0]))),
    "any byte but 0 counts as 1": KnownAnswer(
        reduce, integers([255, 0, 255], torch.uint8).view(torch.bool), "sum", gives=integers(2)
    ),
    "nanmax skips NaN": KnownAnswer(nanmax, WITH_NAN, 0, gives=(floats([1, 4]), integers([0, 1]))),
    "infinity beats NaN": KnownAnswer(
        nanmin, floats([nan, inf]), gives=(floats(inf), integers(1)), gradient=floats([0, 1])
    ),
    "nothing but NaN": KnownAnswer(
        nanmax, floats([nan, nan]), gives=(floats(-inf), integers(0)), gradient=floats([0, 0])
    ),
    "integers keep every digit": KnownAnswer(
        nanmax, integers([2**24, 2**24 + 1]), gives=(integers(2**24 + 1), integers(1))
    ),
    "product of all": roughly(MATRIX, "multiply", gives=floats(0.0002268, torch.float64)),
    "product of columns": roughly(
        MATRIX, "multiply", 0, gives=floats([0.02, 0.06, 0.3, 0.63], torch.float64)
    ),
    "product of rows": roughly(
        MATRIX, "multiply", -1, gives=floats([0.027, 0.0084], torch.float64)
    ),
    "product over last dims": roughly(CUBE, "multiply", [1, 2], gives=floats([24, 1680])),
    "product over first dims": roughly(CUBE, "multiply", [0, 1], gives=floats([105, 384])),
    "product with a zero": roughly(
        floats([5, 0, 7]), "multiply", gives=floats(0), gradient=floats([0, 35, 0])
    ),
    "l2 does not overflow": roughly(
        floats([3e20, 4e20]), "l2", gives=floats(5e20), gradient=floats([0.6, 0.8])
    ),
    "l2 at zero": roughly(floats([0, 0]), "l2", gives=floats(0), gradient=floats([0, 0])),
    "l1 at zero": roughly(floats([0, -2]), "l1", gives=floats(2), gradient=floats([0, -1])),
    "average does not overflow": roughly(floats([3e38, 3e38]), "average", gives=floats(3e38)),
    "sum does not stall": KnownAnswer(
        reduce, floats(1).expand(2 * 10**7), "sum", gives=floats(2e7)
    ),
    "log_sum of a negative sum": roughly(floats([1, -2]), "log_sum", gives=floats(nan)),
    "log_sum_exp does not overflow": roughly(
        floats([1000, 1000]), "log_sum_exp", gives=floats(1000.6932)
    ),
    "log_sum_exp of -infinity": roughly(
        floats([-inf, -inf]), "log_sum_exp", gives=floats(-inf), gradient=floats([0, 0])
    ),
    "log_sum_exp weights sum to 1": roughly(
        floats([1e8, 1e8]), "log_sum_exp", gives=floats(1e8), gradient=floats([0.5, 0.5])
    ),
    "infinities share the weight": roughly(
        floats([inf, 1, inf]), "log_sum_exp", gives=floats(inf), gradient=floats([0.5, 0, 0.5])
    ),
    "no dims reduce nothing": roughly(torch.ones(2, 3), "sum", (), gives=torch.ones(2, 3)),
    "argmax of no rows": roughly(torch.ones(0, 3), "argmax", 1, gives=integers([])),
    "argmax counts in ascending dim order": roughly(
        floats([[0, 0, 0], [9, 0, 0]]), "argmax", [1, 0], gives=integers(3)
    ),
}

X = torch.ones(2, 3)
REFUSALS = [
    ("nanmin", (X, 2), IndexError, "dim"),
    ("nanmax", (X, -3), IndexError, "dim"),
    ("nanmin", (torch.ones(3, 0),), ValueError, "dim"),
    ("nanmin", (X, None), TypeError, "dim"),
    ("nanmax", (X.cfloat(),), TypeError, "input_tensor"),
    ("nanmax", ([1.0],), TypeError, "input_tensor"),
    ("reduce", (X, "mode"), ValueError, "function"),
    ("reduce", (X, torch.sum), TypeError, "function"),
    ("reduce", (X, "sum", 2), IndexError, "dim"),
    ("reduce", (X, "sum", [0, -3]), IndexError, "dim"),
    ("reduce", (X, "sum", [1, -1]), ValueError, "dim"),
    ("reduce", (X, "sum", 0.5), TypeError, "dim"),
    ("reduce", (torch.ones(3, 0), "argmax", 1), ValueError, "dim|input"),
    ("reduce", (torch.ones(3, 0), "argmin"), ValueError, "dim|input"),
    ("reduce", (X.cfloat(), "sum"), TypeError, "input"),
]

# Rows, short rows, wide and narrow columns, and one range long enough to be split.
SHAPES_AND_DIMS = [((5, 67), 1), ((67, 3), 1), ((67, 40), 0), ((67, 3), 0), ((140_003,), 0)]


@pytest.mark.quick
@pytest.mark.parametrize("name", KNOWN_ANSWERS)
def test_known_answer(name, device):
    check_known_answers({name: KNOWN_ANSWERS[name]}, device)


@pytest.mark.inductor
def test_known_answers_compiled(compiled, device):
    check_known_answers(KNOWN_ANSWERS, device, lambda f: compiled(f, backend="inductor"))


@pytest.mark.quick
@pytest.mark.parametrize(("name", "args", "error", "argument"), REFUSALS)
def test_refusal(name, args, error, argument):
    with refuses(name, error, argument):
        getattr(evox_ops, name)(*args)


@pytest.mark.parametrize("function", [nanmin, nanmax])
def test_nan_extremes_return_a_named_tuple(function, compiled, device):
    x = floats([nan, 3]).to(device)
    for result in (function(x), compiled(function)(x), torch.vmap(function)(x[None])):
        assert result._fields == ("values", "indices")
        assert (result.values.item(), result.indices.item()) == (3, 1)


def test_nanmin_works_inside_torch_cond(device):
    x = floats([[nan, 3], [1, 4]]).to(device)
    result = torch.cond(x[0, 1] > 0, lambda x: nanmin(x, 0).values, lambda x: x[0].clone(), (x,))
    assert result.tolist() == [1, 3]


@pytest.mark.parametrize(("shape", "dim"), SHAPES_AND_DIMS)
def test_nanmin_finds_a_last_infinity_among_nans(shape, dim, device):
    x = torch.full(shape, nan, device=device)
    assert nanmin(x, dim).indices.unique().tolist() == [0]
    x.select(dim, -1).fill_(inf)
    assert nanmin(x, dim).indices.unique().tolist() == [shape[dim] - 1]


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize(("shape", "dim"), [((140_003,), 0), ((70_001, 40), 0)])
def test_indices_outgrow_the_width_of_the_dtype(dtype, shape, dim, device):
    x = torch.zeros(shape, dtype=dtype, device=device)
    x[-9:] = 1
    for indices in (nanmax(x, dim).indices, reduce(x, "argmax", dim)):
        assert indices.unique().tolist() == [shape[dim] - 9]


@pytest.mark.parametrize("layout", LAYOUTS)
@for_each_operator(lambda op: op.name == "reduce" and op.variant in FUNCTIONS)
def test_every_subset_of_dims(op, layout, device):
    x = input_for(op.variant, Maker(device=device, layout=layout), (3, 37, 2, 19))
    for is_reduced in itertools.product([False, True], repeat=x.ndim):
        dims = list(itertools.compress(range(x.ndim), is_reduced))
        for sample in [(x, op.variant, dims), (x, op.variant, dims[::-1], True)]:
            op.check(reduce(*sample), sample)


@pytest.mark.quick
@pytest.mark.cpu_kernels
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("dim", [0, 1])
def test_every_short_length(dtype, dim):
    """The vector width depends on the length of a run, and on what is left over of it."""
    for length in [*range(1, 530), *range(2_010, 2_090, 5)]:
        x = torch.randint(200, (5, length)).to(dtype)
        for name, expected in [
            ("sum", x.sum(dim)),
            ("max", x.amax(dim)),
            ("argmin", x.argmin(dim)),
        ]:
            assert torch.equal(reduce(x, name, dim), expected), (name, length)


@pytest.mark.quick
def test_every_function_has_a_reference_and_an_enum_member():
    assert accepted_names(lambda name: reduce(X, name)) == {*FUNCTIONS, *QUANTILES, *ALIASES}
    members = {member.name: member.value for member in ReduceFunction}
    assert members == {name.upper(): name for name in [*FUNCTIONS, *QUANTILES]}


def test_every_spelling_of_a_function(compiled, device):
    x = floats([[1, 2], [3, 5]]).to(device)
    spellings = [("PROD", "multiply"), ("LogSumExp", "log_sum_exp")]
    spellings += ALIASES.items()
    spellings += [(ReduceFunction[name.upper()], name) for name in FUNCTIONS]
    spellings += [(name.title(), name) for name in FUNCTIONS]

    def reduce_with_each(x):
        return [reduce(x, spelling, (0,)) for spelling, _ in spellings]

    expected = [reduce(x, name, 0) for _, name in spellings]
    for function in (reduce_with_each, compiled(reduce_with_each)):
        assert_matches(function(x), expected, Match.UP_TO_ROUNDING)


@pytest.mark.parametrize("function", ["average", "l2", "log_sum", "log_sum_exp"])
def test_integers_give_the_default_float_without_wrapping(function, default_float64, device):
    x = integers([2**62] * 4).to(device)
    expected = {"average": 2**62, "l2": 2**63, "log_sum": math.log(2**64), "log_sum_exp": 2**62}
    result = reduce(x, function)
    assert_matches(result, floats(float(expected[function]), torch.float64), Match.UP_TO_ROUNDING)


@pytest.mark.parametrize(
    ("shape", "dims"),
    [((2**21,), [0]), ((2**20, 2), [0]), ((2**16, 33), [0]), ((2**18, 2, 4), [0, 2])],
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_error_of_a_long_sum_grows_with_log_n(shape, dims, layout, device):
    # Adding equal values one by one rounds the same way every time: an error of 1e-3 or more.
    x = Maker(device=device, layout=layout).place(torch.full(shape, 0.1))
    count = math.prod(shape[dim] for dim in dims)
    error = reduce(x, "sum", dims).double() / (count * floats(0.1).item()) - 1
    assert error.abs().max() < math.log2(count) * torch.finfo(torch.float32).eps


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize(("shape", "dim"), SHAPES_AND_DIMS)
def test_no_overflow_or_underflow_where_the_result_fits(dtype, shape, dim, device):
    count, info = shape[dim], torch.finfo(dtype)
    cases = [("l2", info.max / 1024, count**0.5), ("l2", info.tiny * 4, count**0.5)]
    cases += [("average", info.max / 2, 1), ("average", info.tiny, 1)]
    cases += [("log_sum_exp", info.max / 2, 1), ("log_sum_exp", -info.max / 2, 1)]
    for function, value, growth in cases:
        x = torch.full(shape, value, dtype=dtype, device=device)
        ratio = reduce(x, function, dim).double() / x.flatten()[0].double() / growth
        assert (ratio - 1).abs().max() <= TOLERANCES[dtype], (function, value)


@pytest.mark.parametrize("dim", [0, 1])
def test_l2_rescales_each_slice_by_itself(dim, device):
    scales = floats([1e30, 1, 1e-30, 0, inf, nan] * 7).to(device)
    x = (scales[:, None] * floats([3, 4]).to(device)).movedim(1, dim).contiguous()
    torch.testing.assert_close(reduce(x, "l2", dim), 5 * scales, rtol=1e-6, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        ("multiply", [0, 3, 0], [0, 0, 0]),
        ("multiply", [1e-30, 1e-30, 2], [2e-30, 2e-30, 0]),
        ("l2", [3e-30, 4e-30], [0.6, 0.8]),
        ("log_sum_exp", [-3e38, -3e38, -inf], [0.5, 0.5, 0]),
    ],
)
def test_derivatives_at_extreme_values(function, x, expected, device):
    x, expected = floats(x).to(device), floats(expected).to(device)
    for differentiate in (torch.func.jacrev, torch.func.jacfwd):
        actual = differentiate(lambda x: reduce(x, function))(x)
        torch.testing.assert_close(actual, expected, rtol=1e-6, atol=0)


@pytest.mark.parametrize("x", [[5, 0, 7], [0, 3, 0], [0, 0, 0]])
def test_second_derivative_of_a_product_with_zeros(x, device):
    x = floats(x).to(device)
    expected = torch.func.hessian(lambda x: x[0] * x[1] * x[2])(x)
    torch.testing.assert_close(torch.func.hessian(lambda x: reduce(x, "multiply"))(x), expected)


@pytest.mark.parametrize("function", ["max", "min"])
def test_gradient_of_a_tie_follows_row_major_order_in_any_layout(function, device):
    x = floats([[0, nan], [nan, 0]]).to(device).T
    assert gradient(lambda x: reduce(x, function), x).tolist() == [[0, 1], [0, 0]]


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sum_reads_every_16_bit_float_exactly(dtype, dim, device):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype).to(device)
    among_zeros = torch.nn.functional.pad(every[:, None], (3, 28)).movedim(1, dim).contiguous()
    result = evox_ops.reduce(among_zeros, "sum", dim)
    torch.testing.assert_close(result, every, rtol=0, atol=0, equal_nan=True)


@pytest.mark.quick
@pytest.mark.parametrize("shape", [(16, 3, 31, 7), (15, 3, 31, 7), (16, 32, 5, 7), (16, 3, 9, 7)])
@for_each_operator(lambda op: op.name == "reduce" and op.variant in FUNCTIONS)
def test_dims_that_stay_in_another_order_than_the_result(op, shape, device):
    x = input_for(op.variant, Maker(device=device, layout=channels_last), shape)
    for sample in [(x, op.variant, 0), (x, op.variant, [0, 2], True)]:
        op.check(reduce(*sample), sample)


def test_int64_becomes_the_nearest_float64(default_float64, device):
    ties = [sign * (2**53 + odd) for sign in (1, -1) for odd in (1, 3)]
    numbers = [0, -1, 2**32 - 1, -(2**32), 2**62 + 513, 2**63 - 1, -(2**63), 1 - 2**31, *ties]
    x = torch.tensor([numbers], device=device)
    assert reduce(x, "average", 0).tolist() == [float(number) for number in numbers]
    # Rows that are summed in whole blocks, where zeros add no rounding.
    rows = torch.nn.functional.pad(x.T, (700, 1_347))
    assert reduce(rows, "average", 1).tolist() == [float(number) / 2_048 for number in numbers]


@pytest.mark.parametrize(("dtype", "gap"), [(torch.float32, 2.4e-23), (torch.float64, 1.4e-162)])
def test_a_variance_that_underflows_is_not_negative(dtype, gap, device):
    x = torch.zeros(8, 64, dtype=dtype, device=device)
    x[0] = gap
    assert not reduce(x, "var", 0, skip_nan=True).signbit().any()
