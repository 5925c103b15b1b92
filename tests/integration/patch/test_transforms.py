"""Patched algorithms under `evox.compile` and `HPOProblemWrapper`."""

import functools

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

from .workflows import (
    ALGORITHMS,
    BREEDING,
    LOWER,
    SINGLE_OBJECTIVE,
    UPPER,
    distance_to_front,
    evox,
    make_workflow,
    our_operators_in,
    run,
)

hpo = pytest.importorskip("evox.problems.hpo_wrapper")

NAMES = ["PSO", "NSGA2", "DE", "ODE", "JaDE", "SHADE", "NSGA3", "RVEA", "RVEAa", "HypE"]
VARYING = BREEDING | {"swarm_step", "differential_trial", "clamp"}
# Inductor takes about a minute for each of the others.
COMPILED = [
    *((name, "aot_eager") for name in NAMES),
    *(pytest.param(name, "inductor", marks=pytest.mark.inductor) for name in NAMES[:2]),
    *(
        pytest.param(name, "inductor", marks=[pytest.mark.inductor, pytest.mark.slow])
        for name in NAMES[2:]
    ),
]


def assert_has_survived(name, workflow, worst_score):
    state = workflow.algorithm.state_dict()
    if name == "PSO":  # A swarm holds its latest costs, failed or not.
        state["fit"] = state["global_best_fit"]
    if "RVEA" in name:
        is_present = ~state["fit"].isnan().all(1)
        state["pop"], state["fit"] = state["pop"][is_present], state["fit"][is_present]
    assert [key for key, x in state.items() if x.isnan().any()] == []
    assert ((state["pop"] >= LOWER) & (state["pop"] <= UPPER)).all()
    assert (torch.min if name in SINGLE_OBJECTIVE else distance_to_front)(
        state["fit"]
    ) < worst_score


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize(("name", "backend"), COMPILED)
def test_compiles_to_one_graph_that_outlives_failures(name, backend):
    def evaluate(points):
        costs = true_costs(points)
        is_failed = torch.rand(len(points), *[1] * (costs.dim() - 1)) < failing_share
        return costs.masked_fill(is_failed, torch.nan)

    torch.compiler.reset()
    workflow, counter = make_workflow(name), CompileCounterWithBackend(backend)
    true_costs, workflow.problem.evaluate = workflow.problem.evaluate, evaluate
    step, failing_share = (
        evox.compile(workflow.step, backend=counter, fullgraph=True),
        torch.zeros(()),
    )
    first, last = run(workflow, 20, step)
    assert last < 0.7 * first
    for share in [1, 0.3, 0.3, 0.3, 1, 1]:
        failing_share.fill_(share)
        step()
    assert_has_survived(name, workflow, 0.7 * first)
    assert counter.frame_count == 1
    for operator in ALGORITHMS[name] & VARYING:
        assert f"evox_ops.{operator}" in counter.graphs[0].code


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


class Crossover(evox.core.ModuleBase):
    """Gives hyperparameters to the algorithms that have none."""

    def __init__(self):
        super().__init__()
        self.pro_c, self.dis_c = evox.core.Parameter(1.0), evox.core.Parameter(20.0)

    def forward(self, parents):
        return evox.operators.crossover.simulated_binary(parents, self.pro_c, self.dis_c)


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize(
    ("name", "key", "values"),
    [
        *(("PSO", key, [0.3, 0.8]) for key in ("w", "phi_p", "phi_g")),
        ("DE", "differential_weight", [0.3, 0.8]),
        ("DE", "cross_probability", [-0.5, 1.5]),
        ("ODE", "differential_weight", [0.3, 0.8]),
        ("JaDE", "c", [0.0, 0.9]),
        ("SHADE", "num_diff_vectors", [1, 3]),
        ("NSGA2", "crossover.pro_c", [0.3, 1.5]),
        ("NSGA3", "crossover.dis_c", [2.0, 20.0]),
        ("HypE", "crossover.pro_c", [0.3, 0.8]),
        ("RVEA", "alpha", [0.0, 2.0]),
        ("RVEAa", "alpha", [0.0, 2.0]),
    ],
    ids=str,
)
@pytest.mark.parametrize("repeats", [1, 2], ids=["vmap", "nested_vmap"])
def test_each_instance_follows_its_own_hyperparameter(name, key, values, repeats):
    def search(*choices):
        torch.manual_seed(0)
        workflow = make_workflow(name, hpo.HPOFitnessMonitor(multi_obj_metric=distance_to_front))
        if name in SINGLE_OBJECTIVE:  # Both instances could reach the best corner of `Bowl`.
            workflow.problem.evaluate = lambda points: (points - 0.4).square().sum(-1)
        if name == "JaDE":
            workflow.algorithm.c = evox.core.Parameter(0.1)
        if key.startswith("crossover"):
            workflow.algorithm.crossover = Crossover()
        problem = hpo.HPOProblemWrapper(6, 2, workflow, repeats, copy_init_state=True)
        return problem.evaluate({f"algorithm.{key}": torch.tensor(values)[[*choices]]})

    # Instances share their random numbers, so only the hyperparameter tells them apart.
    scores = search(0, 1)
    assert scores[0] != scores[1]
    torch.testing.assert_close(search(1, 0), scores.flip(0))
