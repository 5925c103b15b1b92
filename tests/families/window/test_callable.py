"""`reduce_window` with any callable, and with trees of tensors."""

import operator
import random
from math import inf

import pytest
import torch
from torch.utils._pytree import tree_map

from evox_ops import reduce_window
from tests.families.window import reference
from tests.families.window.table import SMALL_GEOMETRIES, random_geometry
from tests.support.checks import Match, assert_matches, gradient, refuses
from tests.support.known_answers import floats, integers
from tests.support.tensors import LAYOUTS, Maker


def horner(accumulator, element):
    """Neither commutative nor associative, so that any other order gives another result."""
    return 3 * accumulator + element


def smooth(accumulator, element):
    return accumulator.sin() * element + element.cos()


def argmax(best, candidate):
    is_better = candidate[0] > best[0]
    return tuple(torch.where(is_better, new, old) for new, old in zip(candidate, best, strict=True))


@pytest.mark.quick
def test_random_geometries_fold_in_row_major_order(device):
    rng, make = random.Random(0), Maker(torch.int64, device, layout=LAYOUTS)
    for _ in range(200):
        shape, *geometry = random_geometry(rng)
        x = make(*shape)
        expected = reference.reduce_window(x.cpu(), 7, horner, *geometry)
        assert_matches(reduce_window(x, 7, horner, *geometry), expected, sample=(x, *geometry))


@pytest.mark.parametrize("geometry", SMALL_GEOMETRIES)
def test_derivatives_match_finite_differences(geometry, device):
    make = Maker(torch.float64, device)
    inputs = make(*geometry.shape).requires_grad_(), make().requires_grad_()

    def function(operand, init_value):
        return reduce_window(operand, init_value, smooth, *geometry[1:])

    options = {"fast_mode": True, "nondet_tol": 1e-10}
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, **options)


def test_callable_gets_whole_tensors_of_real_elements_once_per_position(device):
    seen = []

    def record(accumulator, element):
        seen.append(element)
        return accumulator + element

    x = torch.arange(1.0, 13.0, device=device).view(3, 4)
    result = reduce_window(x, 0, record, [2, 3], padding=[(1, 1), (2, 0)], base_dilation=[2, 1])
    assert [element.shape for element in seen] == [result.shape] * 6
    assert torch.isin(torch.stack(seen), x).all()


@pytest.mark.parametrize("differentiate", [torch.func.jacrev, torch.func.jacfwd])
def test_skipped_positions_do_not_reach_the_derivatives(differentiate, device):
    def log_product(x):
        return reduce_window(x, 0, lambda a, b: a + b.log(), [2], None, [(2, 0)], [2])

    jacobian = differentiate(log_product)(floats([2, 4]).to(device))
    assert jacobian.tolist() == [[0, 0], [0.5, 0], [0.5, 0], [0, 0.25]]


def test_singular_derivative_at_a_skipped_position_has_no_effect(device):
    # Where the element stands in for padding, the root is taken of 0 and its slope is infinite.
    def function(x):
        return reduce_window(x, 0, lambda a, b: (b - a).abs().sqrt(), [2], padding=[(0, 1)])

    assert gradient(function, floats([1]).to(device)).tolist() == [0.5]


def test_each_result_is_cast_to_the_operands_dtype(device):
    result = reduce_window(integers([3, 3, 3]).to(device), 0, lambda a, b: a + b / 2, [3])
    assert_matches(result, integers([3]))


@pytest.mark.parametrize("computation", ["add", torch.add, lambda a, b: a + b])
def test_complex_operands(computation, device):
    x = torch.tensor([1j, 2, 4j], device=device)
    assert reduce_window(x, 1j, computation, [2]).tolist() == [2 + 2j, 2 + 5j]


@pytest.mark.parametrize("computation", [torch.add, operator.mul, torch.multiply, torch.logaddexp])
@pytest.mark.parametrize("is_complex", [(True, True), (True, False), (False, True)])
def test_named_callable_applies_to_each_leaf_complex_or_not(computation, is_complex, device):
    x = floats([1, 2, 4]).to(device)
    operands = tuple(x * (1 + 1j) if flag else x for flag in is_complex)
    expected = tuple(
        computation(computation(torch.ones_like(z[1:]), z[:-1]), z[1:]) for z in operands
    )
    torch.testing.assert_close(reduce_window(operands, (1, 1), computation, [2]), expected)


@pytest.mark.parametrize("computation", [torch.maximum, torch.fmin, operator.xor])
def test_named_callable_without_a_complex_meaning_is_refused(computation):
    with refuses("reduce_window", TypeError, "operand"):
        reduce_window((torch.ones(3) * 1j, torch.ones(3)), (0, 0), computation, [2])


@pytest.mark.parametrize("is_compiled", [False, True])
def test_keys_of_mixed_types(is_compiled, compiled):
    def swap(a, b):
        return {"b": a["b"] + b[1], None: b[None], 1: a[1] + b["b"]}

    def pool(x, init_value):
        operand = {1: x, "b": -x, None: x * 1j}
        return [reduce_window(operand, init_value, f, [2]) for f in (torch.add, swap)]

    function, x = compiled(pool) if is_compiled else pool, floats([1, 2, 4])
    assert tree_map(torch.Tensor.tolist, function(x, {None: 0, "b": 10, 1: 0})) == [
        {1: [3, 6], "b": [7, 4], None: [3j, 6j]},
        {1: [-3, -6], "b": [13, 16], None: [2j, 4j]},
    ]
    with pytest.raises(
        RuntimeError if is_compiled else ValueError,
        match=r"init_value has the structure \{2: .*, expected \{1: ",
    ):
        function(x, {2: 0, "b": 0, None: 0})


@pytest.mark.quick
def test_windowed_argmax_through_a_tuple(device):
    operand = floats([1, 5, 5, 2, 4]).to(device), torch.arange(5, device=device)
    result = reduce_window(operand, (-inf, -1), argmax, [2], padding=[(2, 0)])
    assert isinstance(result, tuple)
    assert_matches(result, (floats([-inf, 1, 5, 5, 5, 4]), integers([-1, 0, 1, 1, 2, 4])))


def test_nested_tree_keeps_its_structure_and_matches_dicts_by_key(device):
    def combine(a, b):
        return {"seen": [a["seen"][0] | b["seen"][0]], "total": a["total"] + b["total"]}

    x = floats([0, 0, 4]).to(device)
    result = reduce_window(
        {"total": x, "seen": [x > 0]}, {"seen": [False], "total": 9}, combine, [2]
    )
    assert result["total"].tolist() == [9, 13]
    assert [leaf.tolist() for leaf in result["seen"]] == [[False, True]]


@pytest.mark.parametrize(
    ("operand", "init_value", "computation", "argument"),
    [
        ((torch.ones(3), torch.ones(4)), (0, 0), argmax, "operand"),
        ((torch.ones(3), torch.ones(3)), (0,), argmax, "init_value"),
        ((torch.ones(3), torch.ones(3)), (0, 0), lambda a, b: a[0], "computation"),
        ((), (), argmax, "operand"),
        (torch.ones(3), 0, lambda a, b: torch.stack([a, b]), "computation"),
    ],
)
def test_mismatched_trees_are_refused(operand, init_value, computation, argument):
    with refuses("reduce_window", (TypeError, ValueError), argument):
        reduce_window(operand, init_value, computation, [2])


def pool_both_ways(x):
    positions = torch.arange(x.numel(), device=x.device).view(x.shape)
    return (
        reduce_window(x, 0.5, smooth, [1, 2], [2, 1], [(1, 0), (-1, 2)], [1, 2], [1, 3]),
        reduce_window((x, positions), (-inf, -1), argmax, [2, 1], padding="SAME"),
    )


@pytest.mark.parametrize(
    ("backend", "dynamic"),
    [("aot_eager", True), pytest.param("inductor", False, marks=pytest.mark.inductor)],
)
def test_compiles_without_a_graph_break(backend, dynamic, compiled, device):
    x = Maker(device=device)(5, 19)
    result = compiled(pool_both_ways, backend, dynamic)(x)
    assert_matches(result, pool_both_ways(x), Match.UP_TO_ROUNDING)


def test_vmap(device):
    batch = Maker(device=device)(3, 5, 6)
    expected = tree_map(lambda *xs: torch.stack(xs), *map(pool_both_ways, batch))
    assert_matches(torch.vmap(pool_both_ways)(batch), expected, Match.UP_TO_ROUNDING)


def test_callable_written_for_scalars_is_refused():
    def larger(a, b):
        return torch.stack([a, b]).max()

    with pytest.raises(ValueError, match=r"result of computation has shape \[\], expected \[3\]"):
        reduce_window(torch.tensor([1.0, 5, 2, 4]), 0, larger, (2,))


@pytest.mark.parametrize("operand", [torch.ones(3), torch.ones(3, dtype=torch.complex64)])
def test_vast_window_is_refused_before_any_call(operand):
    with refuses("reduce_window", ValueError, "window_dimensions"):
        reduce_window(operand, 0, "add" if operand.is_complex() else horner, (2**60,), None, "SAME")


@pytest.mark.parametrize("builtin", [max, min])
def test_pythons_max_and_min_are_refused(builtin):
    with refuses("reduce_window", TypeError, "computation"):
        reduce_window(torch.ones(3), 0, builtin, (2,))


def test_wide_unsigned_vector_with_padding(device):
    x = torch.tensor([2**64 - 1, 5, 2**63], dtype=torch.uint64, device=device)
    last = reduce_window(x, 0, lambda _, element: element, (2,), padding="SAME")
    assert last.tolist() == [5, 2**63, 2**63]
