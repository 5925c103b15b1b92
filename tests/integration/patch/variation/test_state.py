"""Patched steps leave an algorithm's state as EvoX's own would have it."""

import pytest
import torch

from evox_ops._evox import state

from ..studies import DIMENSIONS, Study, build, dtlz2, evolve
from ..workflows import evox
from . import STEPPED, bowl, on_both_sides

pytestmark = [pytest.mark.quick, pytest.mark.usefixtures("eager_control_flow")]

NAMES = [*STEPPED, "SaDE", "CoDE", "NSGA2", "NSGA3", "RVEA", "RVEAa", "HypE"]


def study_for(name):
    costs = bowl if name in NAMES[:7] else dtlz2
    return Study(lambda points: costs(points * 1.0))


def layout(algorithm):
    """EvoX's own NSGA-III often loses a point, so its rows are not counted."""
    first = int(isinstance(algorithm, evox.algorithms.NSGA3))
    tensors = dict(algorithm.named_buffers(remove_duplicate=False)) | algorithm.state_dict()
    others = {name for name, value in vars(algorithm).items() if torch.is_tensor(value)}
    return {name: (x.shape[first:], x.dtype) for name, x in tensors.items()}, others


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_buffers_keep_their_names_shapes_and_dtypes(name, dtype, request):
    if dtype == torch.float64:
        request.getfixturevalue("default_float64")
    ours, theirs = on_both_sides(lambda: layout(evolve(build("evox", name), study_for(name), 3)))
    assert ours == theirs
    assert ours[0]["pop"][1] == dtype


@pytest.mark.parametrize("name", STEPPED)
def test_float64_bounds_beside_float32_defaults(name):
    ub = torch.ones(DIMENSIONS, dtype=torch.float64)
    ours, theirs = on_both_sides(
        lambda: layout(evolve(build("evox", name, lb=0 * ub, ub=ub), study_for(name), 3))
    )
    assert ours == theirs


@pytest.mark.parametrize("name", NAMES)
def test_integer_population_turns_real(name):
    def run():
        algorithm = build("evox", name)
        algorithm.pop = torch.randint(2, algorithm.pop.shape)
        return layout(evolve(algorithm, study_for(name), 3))

    ours, theirs = on_both_sides(run)
    assert ours == theirs


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("name", [*STEPPED, "NSGA2", "NSGA3", "RVEA"])
def test_subclass_sees_every_assignment(name):
    class Watched(getattr(evox.algorithms, name)):
        def __setattr__(self, key, value):
            seen[key] = value
            super().__setattr__(key, value)

    algorithm, seen = evolve(build("evox", name), study_for(name), 1), {}
    before, algorithm.evaluate = algorithm.state_dict(keep_vars=True), study_for(name).evaluate
    algorithm.__class__ = Watched
    algorithm.step()
    after = algorithm.state_dict(keep_vars=True)
    changed = {key for key in after if after[key] is not before[key]}
    assert changed >= {"pop", "fit"}
    assert all(seen.get(key) is after[key] for key in changed)


def test_load_and_store_reach_every_kind_of_attribute():
    module, new = torch.nn.Module(), torch.ones(2)
    module.buffer, module.weight = evox.core.Mutable(torch.zeros(2)), evox.core.Parameter(0.5)
    state.store(module, buffer=new, plain=new)
    assert [name for name, _ in module.named_buffers()] == ["buffer"]
    loaded = state.load(module, "buffer", "plain", "weight")
    assert [*map(id, loaded)] == [id(new), id(new), id(module.weight)]
