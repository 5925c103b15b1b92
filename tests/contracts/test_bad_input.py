"""Whatever the arguments, a call ends soon, in a right answer or a clear error."""

import collections
import functools
import os
import random
import signal
import sys

import pytest
import torch

import evox_ops
from tests.support.bad_input import caps, verdict
from tests.support.bad_input.targets import NAMES, find_target, registered_overloads
from tests.support.table import HELPERS, PRIVATE_OPERATORS

pytestmark = [
    pytest.mark.kernels,
    pytest.mark.cpu_kernels,
    pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's"),
]


def check_calls(name, seed, count):
    outcomes, faults = caps.run_capped(functools.partial(verdict.make_call, name, seed), count)
    assert not faults, "\n".join(faults)
    tally = collections.Counter(outcomes)
    assert min(tally[verdict.ANSWERED], tally[verdict.REFUSED]) >= count // 20, tally


@pytest.mark.parametrize("name", NAMES)
def test_right_answer_or_clear_error(name):
    check_calls(name, seed=0, count=find_target(name).calls)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_right_answer_or_clear_error_for_longer(name):
    check_calls(name, seed=1, count=10 * find_target(name).calls)


@pytest.mark.quick
def test_every_private_operator_has_samples():
    assert set(PRIVATE_OPERATORS) == {
        name.partition(".")[0] for name in registered_overloads() if name[0] == "_"
    }


@pytest.mark.quick
@pytest.mark.parametrize("name", PRIVATE_OPERATORS)
def test_private_operator_on_good_arguments(name):
    """With this the quick selection reaches the kernels that only derivatives use."""
    target, rng = find_target(f"torch.ops.evox_ops.{name}"), random.Random(name)
    for _ in range(30):
        arguments = verdict.draw_arguments(target, rng, changes=0)
        verdict.judge(target, list(arguments.values()), are_good=True)


@pytest.mark.quick
def test_every_compat_function_has_samples():
    assert {f"compat.{name}" for name in evox_ops.compat.__all__} <= set(HELPERS)


def misbehave(number):
    def hang():
        signal.setitimer(signal.ITIMER_PROF, min(signal.getitimer(signal.ITIMER_PROF)[0], 0.01))
        sum(range(10**9))

    return [
        ("crash", lambda: os.kill(os.getpid(), signal.SIGKILL)),
        ("hang", hang),
        ("hoard", lambda: torch.empty(2 * caps.SPARE_BYTES, dtype=torch.uint8).numel()),
        ("behave", lambda: 7),
    ][number]


def test_caps_name_the_calls_that_misbehave():
    results, (crash, hang, hoard) = caps.run_capped(misbehave, 4)
    assert results == [7]
    assert crash == "crash\n  ended the process with status -9"
    assert hang.startswith("hang\n  took over")
    assert hoard.startswith("hoard\n") and verdict.OUT_OF_MEMORY in hoard  # noqa: PT018
