"""Patched algorithms under `evox.compile` and `HPOProblemWrapper`."""

import functools

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

from .workflows import (
    ALGORITHMS,
    LOWER,
    UPPER,
    distance_to_front,
    evox,
    make_workflow,
    our_operators_in,
    run,
)

hpo = pytest.importorskip("evox.problems.hpo_wrapper")

NAMES = ["PSO", "NSGA2", "NSGA3", "RVEA", "RVEAa", "HypE"]
# Inductor takes about a minute for each of the others.
COMPILED = [
    *((name, "aot_eager") for name in NAMES),
    *(pytest.param(name, "inductor", marks=pytest.mark.inductor) for name in NAMES[:2]),
    *(
        pytest.param(name, "inductor", marks=[pytest.mark.inductor, pytest.mark.slow])
        for name in NAMES[2:]
    ),
]


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize(("name", "backend"), COMPILED)
def test_compiles_to_one_graph(name, backend):
    torch.compiler.reset()
    workflow, counter = make_workflow(name), CompileCounterWithBackend(backend)
    first, last = run(workflow, 20, evox.compile(workflow.step, backend=counter, fullgraph=True))
    assert last < 0.7 * first
    points = workflow.algorithm.pop
    if "RVEA" in name:
        points = points[~workflow.algorithm.fit.isnan().all(1)]
    assert ((points >= LOWER) & (points <= UPPER)).all()
    assert counter.frame_count == 1
    assert "evox_ops.clamp" in counter.graphs[0].code


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("repeats", [1, 2], ids=["vmap", "nested_vmap"])
def test_hyperparameter_search(name, repeats):
    def search(generations):
        torch.manual_seed(0)
        workflow = make_workflow(name, hpo.HPOFitnessMonitor(multi_obj_metric=distance_to_front))
        problem = hpo.HPOProblemWrapper(generations, 3, workflow, repeats, copy_init_state=True)
        return functools.partial(problem.evaluate, problem.get_init_params())

    short, long = search(3)(), search(20)()
    assert long.shape == (3,)
    assert (long < short).all()
    assert our_operators_in(search(3)) >= ALGORITHMS[name]
