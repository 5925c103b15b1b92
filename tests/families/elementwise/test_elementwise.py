import itertools
from math import inf, nan

import pytest
import torch

import evox_ops
from evox_ops import clamp, clamp_float, clamp_int, clip, maximum, minimum, switch
from tests.families.elementwise import reference
from tests.support.checks import assert_matches, assert_same_bits, gradient, refuses
from tests.support.known_answers import KnownAnswer, check_known_answers, floats, integers
from tests.support.tensors import DTYPES, FLOATS, INTEGERS, Maker, limits, special

KNOWN_ANSWERS = {
    "clamp is exact far from its bounds": KnownAnswer(
        clamp, floats([1e8, -1e8, inf]), 1, 2, gives=floats([2, 1, 2])
    ),
    "minimum of infinity": KnownAnswer(minimum, floats([inf]), floats([1]), gives=floats([1])),
    "maximum of -infinity": KnownAnswer(maximum, floats([-inf]), floats([1]), gives=floats([1])),
    "unsigned integers do not wrap": KnownAnswer(
        clamp_int,
        integers([0, 5, 200], torch.uint8),
        2,
        10,
        gives=integers([2, 5, 10], torch.uint8),
    ),
    "integer bounds saturate": KnownAnswer(
        clamp_int, integers([5], torch.uint8), -1, 300, gives=integers([5], torch.uint8)
    ),
    "float bounds saturate": KnownAnswer(
        clamp_float, floats([1], torch.float16), 0.0, 1e5, gives=floats([1], torch.float16)
    ),
    "a NaN bound propagates": KnownAnswer(
        clamp, floats([1]), floats([nan]), floats([2]), gives=floats([nan])
    ),
    "crossed bounds give the upper": KnownAnswer(clamp, floats([0, 9]), 5, 3, gives=floats([3, 3])),
    "the first zero wins in loop and tail": KnownAnswer(
        minimum, floats([0.0] * 67), floats([-0.0] * 67), gives=floats([0.0] * 67)
    ),
    "gradient at number bounds": KnownAnswer(
        clamp, floats([0, 1]), 0, 1, gives=floats([0, 1]), gradient=floats([1, 1])
    ),
    "gradient at tensor bounds": KnownAnswer(
        clamp,
        floats([0, 1]),
        floats([0]),
        floats([1]),
        gives=floats([0, 1]),
        gradient=floats([1, 1]),
    ),
    "float bounds promote integers": KnownAnswer(
        clamp_float, integers([3]), 0.0, 2.0, gives=floats([2])
    ),
    "integer bounds do not": KnownAnswer(clamp_float, integers([3]), 0, 2, gives=integers([2])),
    "labels are rounded up and clamped": KnownAnswer(
        switch, floats([-3, 0.5, 9, nan]), [10, 20, 30], gives=integers([10, 20, 30, 30])
    ),
    "a batched 0-d bound does not promote": KnownAnswer(
        torch.vmap(clamp, in_dims=(0, 0, None)),
        floats([[0, 3], [0, 3]]),
        floats([1, 2], torch.float64),
        5,
        gives=floats([[1, 3], [2, 3]]),
    ),
    "a batched 0-d bound saturates": KnownAnswer(
        torch.vmap(minimum),
        integers([[5], [5]], torch.uint8),
        integers([256, -1]),
        gives=integers([[5], [0]], torch.uint8),
    ),
}

X = torch.ones(2, 3)
REFUSALS = [
    ("clamp", (X, torch.ones(2), 1), ValueError, "lb"),
    ("clamp", (X, torch.ones(3), torch.ones(4, 3)), ValueError, "ub"),
    ("clamp", (X, "0", 1), TypeError, "lb"),
    ("clamp", (X, None, "1"), TypeError, "ub"),
    ("clamp", (X, torch.ones(7, 7), None), ValueError, "lb"),
    ("clamp", (X, 0, "1"), TypeError, "ub"),
    ("clamp", (X, 0, 1j), TypeError, "ub"),
    ("clamp", (0.5, X, X), TypeError, "a"),
    ("clamp_float", (X.cfloat(), 0.0, 1.0), TypeError, "a"),
    ("clip", ([0.5],), TypeError, "a"),
    ("maximum", (X, X.T), ValueError, "b"),
    ("minimum_int", (X, [1]), TypeError, "b"),
    ("maximum", (X[:1, :1].expand(2**40, 1), X[0, :1].expand(2**40)), ValueError, "a|b"),
    ("switch", (X, []), ValueError, "values"),
    ("switch", (X, torch.ones(0, 3)), ValueError, "values"),
    ("switch", (X, torch.tensor(1.0)), ValueError, "values"),
    ("switch", (X, torch.ones(9, 2)), ValueError, "values"),
    ("switch", (X, torch.ones(9, dtype=torch.uint16)), TypeError, "values"),
    ("switch", (X.cfloat(), torch.ones(9)), TypeError, "label"),
    ("switch", (X, torch.ones(9, 3, device="meta")), RuntimeError, "values"),
    ("switch", (X, [X, X.T]), ValueError, "values"),
    ("switch", (X, [X, None]), TypeError, "values"),
    ("switch", (X.cfloat(), [X]), TypeError, "label"),
    ("switch", (0, [X]), TypeError, "label"),
]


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


@pytest.mark.parametrize("dtype", FLOATS)
def test_clamp_never_rounds_past_a_bound(dtype, device):
    result = clamp(10 * torch.randn(100_000, dtype=dtype, device=device), -0.1, 0.1)
    assert (result.min(), result.max()) == (floats(-0.1, dtype), floats(0.1, dtype))


@pytest.mark.parametrize("first", DTYPES)
def test_promotion_is_that_of_torch_clamp(first, device):
    make = Maker(device=device, values=special)
    shapes = [(), (19,)]
    for second, *ranks in itertools.product(DTYPES, shapes, shapes, shapes):
        dtypes = [first, second, make.random.choice(DTYPES[1:])]
        sample = [make(*shape, dtype=dtype) for shape, dtype in zip(ranks, dtypes, strict=True)]
        result = clamp(*sample)
        assert result.dtype == torch.clamp(*sample).dtype
        assert_matches(result, reference.clamp(*(x.cpu() for x in sample)), sample=sample)


def test_float_bounds_promote_to_the_default_dtype(default_float64, device):
    result = maximum(integers([2**24 + 1]).to(device), 0.5)
    assert_matches(result, floats([2**24 + 1], torch.float64))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_beyond_int64_saturate(dtype, device):
    x = torch.ones(1, dtype=dtype, device=device)
    lowest, highest = limits(dtype)
    assert maximum(x, 2**63).item() == highest
    assert minimum(x, -(2**70)).item() == lowest
    assert clamp(x, -(10**400), 10**400).item() == 1
    assert switch(x, [x, 2**70]).item() == highest


@pytest.mark.parametrize("dtype", FLOATS[:-1])
@pytest.mark.parametrize("spell", [float, lambda x: floats(x, torch.float64)], ids=["number", "0d"])
def test_floats_beyond_the_dtype_become_infinite(dtype, spell, device):
    x = torch.ones(1, dtype=dtype, device=device)
    assert_matches(maximum(x, spell(1e300)), floats([inf], dtype))
    assert_matches(minimum(x, spell(-1e300)), floats([-inf], dtype))
    assert_matches(switch(x, [x, spell(1e300)]), floats([inf], dtype))


def test_large_integer_bounds_keep_every_digit(device):
    x = integers([0, 2**63 - 1]).to(device)
    assert clamp(x, 2**53 + 1, 2**62 + 1).tolist() == [2**53 + 1, 2**62 + 1]
    assert maximum(x.double(), 2**70).tolist() == [2.0**70, 2.0**70]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_first_nan_wins(dtype, device):
    first = torch.full((67,), nan, dtype=dtype, device=device)
    second, one = -first, torch.ones_like(first)
    assert_same_bits(maximum(first, second), first)
    assert_same_bits(minimum(second, first), second)
    assert_same_bits(clamp(one, second, first), second)


@pytest.mark.parametrize("length", [8_191, 8_192])
@pytest.mark.parametrize("with_nan", [None, 0, 1, 2])
def test_gradient_of_a_large_clamp_follows_the_pick(length, with_nan, device):
    operands = [torch.linspace(-2, 2, length), -torch.ones(length), torch.ones(length)]
    picks = (operands[0] < -1) + 2 * (operands[0] > 1)
    if with_nan is not None:
        operands[with_nan][::7], picks[::7] = nan, with_nan
    leaves = [operand.to(device).requires_grad_() for operand in operands]
    clamp(*leaves).sum().backward()
    assert [leaf.grad.tolist() for leaf in leaves] == [(picks == i).tolist() for i in range(3)]


@pytest.mark.parametrize("dtype", DTYPES)
def test_clip_keeps_the_dtype(dtype, device):
    extremes = torch.tensor(limits(dtype), dtype=dtype, device=device)
    assert_matches(clip(extremes), torch.tensor([0, 1], dtype=dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_switch_clamps_the_most_extreme_labels(dtype, device):
    label = torch.tensor(limits(dtype), dtype=dtype, device=device)
    assert switch(label, [10, 20]).tolist() == [10, 20]


def test_switch_rounds_labels_up_in_their_own_precision(device):
    label = floats([-1e-300, 1e-300, 1, 1 + 2**-52, 1e300], torch.float64).to(device)
    assert switch(label, [0, 1, 2, 3]).tolist() == [0, 1, 1, 2, 3]


@pytest.mark.parametrize("spell", [list, tuple, torch.stack])
def test_switch_takes_any_spelling_of_values(spell, compiled, device):
    label, values = integers([1, 0]).to(device), floats([[1, 2], [3, 4]]).to(device).unbind()
    for function in (switch, compiled(switch)):
        assert function(label, spell(values)).tolist() == [3, 2]


@pytest.mark.parametrize(
    "values",
    [
        [True, False],
        [True, 2],
        [1, 0.1],
        [0.1, floats([1, 2], torch.float64)],
        [0.1, floats(1, torch.float16)],
        [0.1, integers([1, 2])],
        [300, integers(1, torch.int8)],
        [2j, floats([1, 2])],
        [torch.tensor([1j, 2j]), floats([1, 2], torch.float64)],
    ],
)
def test_switch_promotes_numbers_with_tensors(values, compiled, device):
    label = integers([0, 1])
    expected = reference.switch(label, values)
    moved = [x.to(device) if torch.is_tensor(x) else x for x in values]
    for function in (switch, compiled(switch)):
        assert_matches(function(label.to(device), moved), expected)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_switch_picks_complex_values(dtype, device):
    values = torch.randn(3, 67, dtype=dtype, device=device)
    label = torch.randint(3, (67,), device=device)
    assert torch.equal(switch(label, values.conj()), values.conj().gather(0, label[None])[0])
    weights = gradient(lambda values: switch(label, values).imag, values)
    assert torch.equal(weights, 1j * (label == torch.arange(3, device=device)[:, None]).to(dtype))


def test_switch_is_untouched_by_what_it_does_not_pick(device):
    label, values = integers([0, 1]).to(device), floats([[1, nan], [inf, 2]]).to(device)
    assert switch(label, values).tolist() == [1, 2]
    assert gradient(lambda v: switch(label, v) ** 2, values).tolist() == [[2, 0], [0, 4]]


@pytest.mark.parametrize("count", [255, 256, 300])
def test_switch_sends_gradients_to_more_values_than_a_byte_counts(count, device):
    values = torch.zeros(count, count, device=device, requires_grad=True)
    switch(torch.arange(count, device=device), values).sum().backward()
    assert torch.equal(values.grad, torch.eye(count, device=device))


def test_switch_differentiates_complex_and_real_values(device):
    make = Maker(torch.float64, device)
    values = torch.complex(make(6), make(6)).requires_grad_(), make(1).requires_grad_()
    label = torch.arange(6, device=device) % 2
    assert torch.autograd.gradcheck(lambda *xs: switch(label, xs), values, check_forward_ad=True)


def test_switch_saves_no_value_for_its_backward_pass(device):
    x = torch.ones(2, device=device, requires_grad=True)
    value = x + 1
    result = switch(torch.arange(2, device=device), [value, 5])
    value.zero_()
    result.sum().backward()
    assert x.grad.tolist() == [1, 0]
