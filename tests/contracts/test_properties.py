"""Hypothesis chooses the shapes, options, strides and special values."""

import functools
from math import inf, nan

import pytest

from tests.support.table import for_each_operator
from tests.support.tensors import LAYOUTS, Maker, drawn_from, limits, ordinary

pytestmark = [pytest.mark.kernels, pytest.mark.cpu_kernels]

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies

repeatably = hypothesis.settings(
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)


def numbers(op, dtype):
    if not dtype.is_floating_point:
        return st.integers(*map(int, limits(dtype)))
    if op.accumulates:  # Partial results that overflow or underflow are unspecified.
        return st.sampled_from([1.0, -1.0, 0.0, -0.0, 0.5, inf, -inf, nan])
    return st.floats(width=8 * dtype.itemsize)


@st.composite
def samples(draw, op, device):
    dtype = draw(st.sampled_from(op.dtypes))
    palette = draw(st.lists(numbers(op, dtype), min_size=1, max_size=6))
    values = draw(st.sampled_from([functools.partial(drawn_from, palette), ordinary]))
    layouts = draw(st.lists(st.sampled_from(LAYOUTS), min_size=1, max_size=3))
    make = Maker(dtype, device, values, tuple(layouts), seed=draw(st.integers(0, 99)))
    return op.samples.random(make, draw(st.randoms(use_true_random=False)))


@for_each_operator()
def test_any_sample_matches_the_reference(op, device):
    @repeatably
    @hypothesis.given(samples(op, device))
    def check(sample):
        op.check(op.function(*sample), sample)

    check()
