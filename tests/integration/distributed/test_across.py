"""Calls along a sharded dim. The checks themselves are in `across_checks.py`."""

import math
import re

import pytest

from tests.support.checks import run_python
from tests.support.ranks import Ranks
from tests.support.table import OPERATORS

COVERED = {"reduce", "nanmin", "nanmax", "rolling", "rolling_pair", "reduce_window", "ewm"}
COVERED |= {"nearest", "dominance_sum"}
GATHERING = {"reduce.median", "reduce.quantile"}
NAMES = [str(op) for op in OPERATORS if op.name in COVERED and str(op) not in GATHERING]
# One for each way of merging.
DISTINCT = ["nanmin", "reduce.std", "rolling.mean", "ewm.mean", "nearest"]


@pytest.fixture(scope="module")
def ranks():
    """Starts each number of processes once."""
    started = {}

    def on_mesh(shape):
        count = math.prod(shape)
        if count not in started:
            started[count] = Ranks(count, "tests.integration.distributed.across_checks")
        started[count].run("use_mesh", *shape)
        return started[count].run

    yield on_mesh
    for group in started.values():
        group.stop()


@pytest.fixture(params=[(2,), (3,), (4,), (2, 2)], ids=str)
def run(ranks, request):
    return ranks(request.param)


def test_every_row(run):
    for name in NAMES:
        run("check_row", name, 6)
        run("check_short_and_empty_shards", name)


def test_what_moves_and_what_is_held(run):
    run("check_traffic_shows_a_gather")
    run("check_windows_copy_no_shard")
    for name in NAMES:
        run("check_traffic", name)


@pytest.mark.parametrize(
    "subject",
    [
        "ties_and_gaps",
        "accuracy",
        "unused_results_put_no_nan_in_a_gradient",
        "higher_derivatives",
        "callables",
        "other_ways_in",
        "bad_arguments_move_nothing",
    ],
)
@pytest.mark.parametrize("shape", [(3,), (2, 2)], ids=str)
def test_subject(ranks, shape, subject):
    ranks(shape)(f"check_{subject}")


def test_shards_that_torch_would_not_cut_are_refused(ranks):
    ranks((2,))("check_shards_that_torch_would_not_cut")


def test_callables_on_tall_input(ranks):
    ranks((2, 2))("check_callables_on_tall_input", False)
    ranks((2,))("check_callables_on_tall_input", True)


@pytest.mark.parametrize("shape", [(3,), (2, 2)], ids=str)
def test_compiled(ranks, shape):
    for name in DISTINCT:
        ranks(shape)("check_compiled", name, "aot_eager", [14])


def test_compiled_with_dynamic_shapes(ranks):
    for name in DISTINCT:
        ranks((2,))("check_compiled", name, "aot_eager", [14, 20], True)


@pytest.mark.inductor
def test_ranks_do_not_share_a_cached_graph(ranks):
    """The second compilation finds graphs in the cache, and the shards have one shape."""
    for _ in range(2):
        ranks((2,))("check_compiled", "reduce.argmax", "inductor", [14])


@pytest.mark.inductor
@pytest.mark.parametrize("subject", ["collectives_that_need_no_gradient", "checkpoint"])
def test_compiled_ranks_stay_in_step(ranks, subject):
    ranks((2,))(f"check_compiled_{subject}")


def test_example_never_gathers(ranks):
    ranks((2,))("check_example_never_gathers")


def test_example_converges(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    printed = run_python(*torchrun.split(), "examples/sharded_population.py")
    first, *_, last = map(float, re.findall(r"cost (\S+),", printed))
    assert last < 1e-6 * first


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_every_row_at_length(run, name):
    run("check_row", name, 100)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_every_row_compiled(run, name):
    run("check_compiled", name, "aot_eager", [14, 1])


@pytest.mark.slow
@pytest.mark.inductor
@pytest.mark.parametrize("name", NAMES)
def test_every_row_by_inductor(ranks, name):
    ranks((3,))("check_compiled", name, "inductor", [14, 2])
