"""Makes one seeded call, and asserts that it ends in a right answer or a clear error."""

import contextlib
import functools
import random
import re
import warnings

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from tests.support.bad_input.spoilers import Spoiler, is_vast, whole_numbers
from tests.support.bad_input.targets import find_target
from tests.support.checks import Match, assert_matches, tensors_in
from tests.support.tensors import DTYPES, LAYOUTS, Maker, is_strided

ANSWERED, UNCHECKED, REFUSED = "answered", "answered, but too vast to check", "refused"

REFUSALS = (TypeError, ValueError, IndexError, RuntimeError)
OUT_OF_MEMORY = "DefaultCPUAllocator: can't allocate memory"
# What torch refuses before any of our code runs: None in a list of tensors, and for a private
# operator, a sparse or nested tensor or none at all.
REFUSED_BY_TORCH = re.compile(
    r"evox_ops::\w+\(\) Expected a value of type 'List\[Tensor\]' for argument"
    r"|Could not run 'evox_ops::_\w+' with arguments from the '\w+' backend"
    r"|There were no tensor arguments .* schema evox_ops::_"
)


def describe(name, arguments):
    def summary(x):
        if not torch.is_tensor(x):
            return x
        if not is_strided(x):
            return f"<{'nested' if x.is_nested else x.layout}>"
        flags = (
            " requires_grad" * x.requires_grad + " neg" * x.is_neg() + " zero" * x._is_zerotensor()
        )
        return f"<{x.dtype} {list(x.shape)} strides {list(x.stride())} {x.device}{flags}>"

    return f"{name}({', '.join(f'{k}={v}' for k, v in tree_map(summary, arguments).items())})"


def make_call(name, seed, number):
    """For `run_capped`."""
    warnings.simplefilter("ignore")
    target, rng = find_target(name), random.Random(f"{name} {seed} {number}")
    while True:
        changes = rng.choice([0, 1, 1, 1, 1, 2, 2, 3])
        arguments = draw_arguments(target, rng, changes)
        if not target.is_slow_by_design(*arguments.values()):
            call = functools.partial(judge, target, list(arguments.values()), changes == 0)
            return f"call {number}: {describe(name, arguments)}", call


def draw_arguments(target, rng, changes):
    make = Maker(rng.choice(DTYPES), "cpu", whole_numbers, LAYOUTS, rng.getrandbits(32))
    arguments = dict(zip(target.types, target.sample(make, rng), strict=True))
    spoiler = Spoiler(rng)
    for _ in range(changes):
        arguments = spoiler.spoil(arguments, target.types, target.in_python)
    if rng.random() < (0.1 if target.refuses_gradients else 0.4):
        arguments = tree_map_only(torch.Tensor, _requiring_grad, arguments)
    return arguments


def _requiring_grad(x):
    is_possible = x.is_floating_point() and not x._is_zerotensor()
    return x.detach().requires_grad_() if is_possible else x


@contextlib.contextmanager
def _generators_put_back(arguments):
    """A random operator's reference can then find the seed that the call took."""
    generators = [torch.default_generator, *(x for x in arguments if type(x) is torch.Generator)]
    states = [generator.get_state() for generator in generators]
    yield
    for generator, state in zip(generators, states, strict=True):
        generator.set_state(state)


def judge(target, arguments, are_good):
    must_refuse = target.refuses_gradients and bool(_differentiable(arguments))
    try:
        with _generators_put_back(arguments):
            result = target.function(*arguments)
    except REFUSALS as error:
        if are_good and not must_refuse:
            raise
        _assert_clear(error, target, arguments)
        return REFUSED
    assert not must_refuse, "accepted an input whose gradient is being recorded"
    expected = _expected(target, arguments, result)
    if expected is not None:
        _assert_right(result, expected)
    try:
        _check_gradients(arguments, result, expected)
    except REFUSALS as error:
        # The windows that a gradient flows back through span more than the forward ones.
        if not _holds_a_vast_number(arguments):
            raise
        _assert_clear(error, target, arguments)
    return UNCHECKED if expected is None else ANSWERED


def _holds_a_vast_number(arguments):
    sizes = [size for x in tensors_in(arguments) if is_strided(x) for size in x.shape]
    return any(type(n) is int and abs(n) >= 2**31 - 1 for n in tree_leaves(arguments) + sizes)


def _assert_clear(error, target, arguments):
    message = str(error)
    if OUT_OF_MEMORY in message:
        assert _needs_vast_memory(target, arguments), message
    elif not REFUSED_BY_TORCH.match(message):
        speakers = "|".join(map(re.escape, target.speakers))
        subjects = "|".join([*target.argument_names, "a result"])
        assert re.match(rf"evox_ops\.({speakers}): .*\b({subjects})\b.*, expected", message), (
            f"unclear {type(error).__name__}: {message}"
        )


def _needs_vast_memory(target, arguments):
    """Whether an input is vast, or the result would be."""
    if any(is_vast(x.shape) for x in tensors_in(arguments)):
        return True
    if target.types.get("size") == "List[int]":
        return is_vast(arguments[list(target.types).index("size")])
    on_meta = tree_map_only(torch.Tensor, lambda x: x.to("meta"), arguments)
    return any(is_vast(x.shape) for x in tensors_in(target.function(*on_meta)))


def _expected(target, arguments, result):
    """What the reference gives, or None where it would need vast memory."""
    inputs, outputs = ([x for x in tensors_in(t) if is_strided(x)] for t in (arguments, result))
    if any(is_vast(x.shape) for x in outputs):
        return None
    if any(is_vast(x.shape) and (x.numel() > 0 or not outputs[0].numel()) for x in inputs):
        return None
    # On the meta device, randint cannot know whether tensor bounds are in order.
    if target.types.get("size") == "List[int]" and inputs and outputs[0].is_meta:
        return None

    def for_reference(x):
        if type(x) is int and x >= 2**63 and outputs[0].dtype != torch.uint64:
            is_inexact = outputs[0].is_floating_point() or outputs[0].is_complex()
            return float(x) if is_inexact else 2**63 - 1
        return torch.zeros(x.shape, dtype=x.dtype) if torch.is_tensor(x) and x.is_meta else x

    try:
        expected = target.reference(*tree_map(for_reference, arguments))
    except Exception as error:
        raise AssertionError(f"accepted what the reference refuses with {error!r}") from error
    # A random operator's reference stands for any result that it may give.
    return expected.nearest_to(result) if hasattr(expected, "nearest_to") else expected


def _assert_right(result, expected):
    for got, want in zip(tree_leaves(result), tree_leaves(expected), strict=True):
        if not torch.is_tensor(want):
            assert got == want
        elif got is not want:
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            if not (got.is_meta or want.is_meta):
                assert_matches(got.resolve_conj(), want.resolve_conj(), Match.UP_TO_ROUNDING)


def _gradients(outputs, inputs):
    ones = [x.new_ones(()).expand(x.shape) for x in outputs]
    return torch.autograd.grad(outputs, inputs, ones, create_graph=True, allow_unused=True)


def _differentiable(tree):
    return [x for x in tensors_in(tree) if x.requires_grad and is_strided(x)]


def _check_gradients(arguments, result, expected):
    """Runs two orders of backward. The first is compared where the reference has a gradient."""
    inputs, outputs = _differentiable(arguments), _differentiable(result)
    # As in torch, a CPU scalar cannot get its gradient from a meta result.
    if not outputs or len({x.device for x in inputs + outputs}) > 1:
        return
    gradients = _gradients(outputs, inputs)
    for gradient, x in zip(gradients, inputs, strict=True):
        assert gradient is None or gradient.shape == x.shape
    tensors = tensors_in([arguments, result])
    is_precise = all(x.element_size() >= 4 or not x.is_floating_point() for x in tensors)
    if _differentiable(expected) and is_precise and not any(x.is_meta for x in tensors):
        for got, want in zip(gradients, _gradients(_differentiable(expected), inputs), strict=True):
            if want is not None and want.isfinite().all():
                torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)
    # Torch's own `sum` would visit each element of a vast expanded gradient.
    if _differentiable(gradients) and not any(is_vast(x.shape) for x in inputs):
        _gradients(_differentiable(gradients), inputs)
