"""Patched selections take negative costs, which maximising gives, and costs of any dtype."""

import pytest
import torch

from ..twins import call_seeded, find
from ..workflows import evox
from . import SELECTING, Study, assert_nears_the_front, build, dtlz2, evolve

pytestmark = pytest.mark.usefixtures("patched")

# The integers differ by less than float32 can tell, and float16's ranges overflow.
COARSE = {
    "int64": lambda costs: (costs * 1000).long() + 2**40,
    "float16": lambda costs: ((costs - 1.5) * 4e4).clamp(max=6e4).half(),
    "bfloat16": lambda costs: costs.bfloat16(),
}
OURS = [pair for pair in SELECTING if pair[1] != "MOEAD"]


@pytest.mark.quick
@pytest.mark.parametrize("offset", [[100, 100, 100], [100, 0, -3], [0, 0, 0]], ids=str)
def test_hypes_reference_lies_beyond_the_worst_cost_when_maximising(library, offset):
    study = Study(dtlz2, lambda costs, _: torch.tensor(offset) - costs)
    algorithm = evolve(build(library, "HypE"), study, 0, opt_direction="max")
    best, worst = algorithm.fit.aminmax(dim=0)
    assert (algorithm.ref > worst).all()
    assert (algorithm.ref < worst + (worst - best)).all()


@pytest.mark.parametrize("cost", [0.0, -1e9])
def test_hypes_reference_lies_beyond_a_constant_cost(cost):
    study = Study(dtlz2, lambda costs, _: torch.full_like(costs, cost))
    assert (evolve(build("evox", "HypE"), study, 0).ref > cost).all()


@pytest.mark.parametrize(("library", "name"), OURS)
def test_maximising(library, name):
    assert_nears_the_front(library, name, lambda costs, _: 100 - costs, opt_direction="max")


@pytest.mark.parametrize("dtype", COARSE)
@pytest.mark.parametrize(("library", "name"), OURS)
def test_coarse_costs(library, name, dtype):
    algorithm = assert_nears_the_front(library, name, lambda costs, _: COARSE[dtype](costs))
    if dtype == "int64":
        assert len(algorithm.fit[:, 0].unique()) > 5


def test_gradient_strategy_takes_integers():
    strategy = evox.algorithms.OpenES(20, torch.ones(3), 1e-4, 0.1)
    study = Study(lambda points: (points.square().sum(1) * 1000).long())
    assert evolve(strategy, study, 20).center.norm() < 0.3


@pytest.mark.quick
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.float16, torch.bfloat16])
def test_metrics_of_coarse_costs(library, dtype):
    costs, front = torch.randint(256, (20, 3)).to(dtype), torch.randint(256, (30, 3)).to(dtype)
    distances = (costs.double()[:, None] - front.double()).norm(dim=-1)
    igd, gd = (find(f"{library}.metrics:{name}") for name in ("igd", "gd"))
    expected = distances.amin(0).pow(3).mean() ** (1 / 3), distances.amin(1).norm() / 20
    actual = igd(costs, front, 3), gd(costs, front)
    torch.testing.assert_close(actual, expected, check_dtype=False)
    stairs, ref = torch.tensor([[1, 3], [3, 1], [5, 0]]).to(dtype), torch.tensor([4, 4]).to(dtype)
    assert call_seeded(f"{library}.metrics:hv", stairs, ref, 20000) == pytest.approx(5, abs=0.1)
