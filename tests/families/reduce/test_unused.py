"""A result that the loss does not use, or that is NaN for want of numbers, spoils no gradient."""

from functools import partial
from math import inf, nan

import pytest
import torch

from evox_ops import reduce
from tests.support.checks import Match, assert_matches, gradient
from tests.support.known_answers import floats

WEIGHTED = ["sum_square", "l1", "l2", "multiply", "log_sum", "log_sum_exp", "var", "std"]
SPOILERS = [[1, nan, 2], [1, inf, 2], [inf, -inf, 0], [1, -1, 0], [3e38, 3e38, -3e38]]


def derivatives(loss):
    first = torch.func.grad(loss)
    older = partial(torch.autograd.functional.jacobian, loss, create_graph=True, vectorize=True)
    return [lambda x: gradient(loss, x), first, torch.func.jacrev(first), older]


@pytest.mark.parametrize("skip_nan", [False, True])
@pytest.mark.parametrize("function", WEIGHTED)
def test_unused_slices(function, skip_nan, device):
    x = floats([[1, 2, 4], *SPOILERS]).to(device)

    def loss(x):
        return reduce(x, function, 1, skip_nan=skip_nan)[0].square()

    for derivative in derivatives(loss):
        assert_matches(derivative(x), derivative(x[:1].repeat(len(x), 1)), Match.UP_TO_ROUNDING)


def test_unused_slices_compiled(compiled, device):
    x = floats([[1, 2, 4], *SPOILERS]).to(device)
    loss = compiled(lambda x: sum(reduce(x, function, 1)[0] for function in WEIGHTED))
    assert not gradient(loss, x)[1:].any()


@pytest.mark.parametrize("function", WEIGHTED)
def test_a_gradient_of_0_still_has_its_derivative(function, device):
    """`functional.jvp` differentiates a backward pass by its gradient, at 0."""
    x, tangent = (
        floats([[1, 2, 4], [3, 1, 1]]).to(device),
        floats([[1, 0, 2], [0, 1, 5]]).to(device),
    )
    _, actual = torch.autograd.functional.jvp(lambda x: reduce(x, function, 1), x, tangent)
    _, expected = torch.func.jvp(lambda x: reduce(x, function, 1), (x,), (tangent,))
    assert_matches(actual, expected, Match.UP_TO_ROUNDING)


@pytest.mark.quick
@pytest.mark.parametrize(("function", "slope"), [("std", 2), ("var", 8), ("mean", None)])
def test_slices_of_too_few_numbers(function, slope, device):
    x = floats([[1, nan, 3], [nan, 5, nan], [nan, inf, nan], [nan] * 3, [1, inf, 2]]).to(device)
    x = x[::3] if slope is None else x

    def loss(x):
        return reduce(x, function, 1, skip_nan=True).square().nansum()

    expected = torch.zeros_like(x)
    expected[0] = floats([2, 0, 2] if slope is None else [-slope, 0, slope])
    for derivative in derivatives(loss)[:2]:
        assert_matches(derivative(x), expected, Match.UP_TO_ROUNDING)


def test_a_spread_of_one_element(device):
    assert not gradient(
        lambda x: reduce(x, "std", 1).square().nansum(), floats([[5], [inf]]).to(device)
    ).any()
