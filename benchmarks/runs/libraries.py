"""Runs of other multi-objective libraries, in float64, which is all that they offer.

Each evaluates in batches, keeps duplicates, prints nothing, and has EvoX's settings where it can.
"""

import math
import os
from importlib import import_module
from typing import Any

import numpy as np

from .problems import (
    ADAPTATION_FREQUENCY,
    DISTRIBUTION_INDEX,
    PENALTY_RATE,
    Array,
    dtlz2,
    reference_vectors,
)
from .race import Clock, Entrant, Task

# They all compare every pair of points, or every point with every reference vector.
_MAX_POPULATION = 10_000


def _run_pygmo(task: Task, seed: int, clock: Clock) -> Any:
    pygmo, case = import_module("pygmo"), task.case
    evaluate = clock.watching(dtlz2(case.objectives))

    class Problem:
        def batch_fitness(self, flat: Array) -> Any:
            return evaluate(flat.reshape(-1, case.dimensions)).ravel()

        fitness = batch_fitness

        def get_bounds(self) -> tuple[Array, Array]:
            return np.zeros(case.dimensions), np.ones(case.dimensions)

        def get_nobj(self) -> int:
            return case.objectives

    # The probability of crossover must be below 1.
    settings = (
        task.generations,
        1 - 1e-9,
        DISTRIBUTION_INDEX,
        1 / case.dimensions,
        DISTRIBUTION_INDEX,
    )
    if case.algorithm == "NSGA2":
        method = pygmo.nsga2(*settings, seed=seed)
    else:
        divisions = 1
        while math.comb(divisions + case.objectives, case.objectives - 1) <= case.population:
            divisions += 1
        method = pygmo.nsga3(*settings, divisions, seed=seed)
    batches = pygmo.bfe(pygmo.member_bfe())
    method.set_bfe(batches)
    algorithm = pygmo.algorithm(method)
    population = pygmo.population(Problem(), case.population, b=batches, seed=seed)
    clock.start()
    population = algorithm.evolve(population)
    clock.stop()
    return population.get_f()


class _UnitBox:
    """pymoors clamps to these bounds. Its own `Constraints` would then test each variable too."""

    lower_bound, upper_bound = 0.0, 1.0

    def __call__(self, points: Array) -> Array:
        return np.zeros((len(points), 1))


def _run_pymoors(task: Task, seed: int, clock: Clock) -> Any:
    """It has no polynomial mutation, and so takes a Gaussian one at the same rate."""
    os.environ["RAYON_NUM_THREADS"] = "1"
    pymoors, case = import_module("pymoors"), task.case
    watched, has_begun = clock.watching(dtlz2(case.objectives)), False

    def evaluate(points: Array) -> Any:
        nonlocal has_begun
        costs = watched(points)
        if not has_begun:  # `run` draws the first population too.
            has_begun = True
            clock.start()
        return costs

    kind, count, options = pymoors.Nsga2, case.population, dict[str, Any]()
    if case.algorithm != "NSGA2":
        kind, options = pymoors.Nsga3, {"reference_points": reference_vectors(case)}
    if case.algorithm == "RVEA":
        kind, count = pymoors.Revea, len(options["reference_points"])
        options |= {"alpha": PENALTY_RATE, "frequency": ADAPTATION_FREQUENCY}
    algorithm = kind(
        sampler=pymoors.RandomSamplingFloat(min=0, max=1),
        crossover=pymoors.SimulatedBinaryCrossover(distribution_index=DISTRIBUTION_INDEX),
        mutation=pymoors.GaussianMutation(gene_mutation_rate=1 / case.dimensions, sigma=0.1),
        fitness_fn=evaluate,
        constraints_fn=_UnitBox(),
        num_vars=case.dimensions,
        population_size=count,
        num_offsprings=count,
        num_iterations=task.generations,
        mutation_rate=1.0,
        crossover_rate=1.0,
        verbose=False,
        seed=seed,
        **options,
    )
    algorithm.run()
    clock.stop()
    return algorithm.population.fitness


def _run_mode(task: Task, seed: int, clock: Clock) -> Any:
    """With `nsga_update`, it breeds and selects in the manner of NSGA-II."""
    case, width = task.case, task.case.dimensions
    evaluate = clock.watching(dtlz2(case.objectives))
    mode = import_module("fcmaes_rust").MODE(
        dim=width,
        nobj=case.objectives,
        ncon=0,
        lower=np.zeros(width),
        upper=np.ones(width),
        ints=np.zeros(width, bool),
        popsize=case.population,
        pro_c=1.0,
        dis_c=DISTRIBUTION_INDEX,
        pro_m=1.0,
        dis_m=DISTRIBUTION_INDEX,
        nsga_update=True,
        seed=seed,
    )

    def step() -> None:
        mode.tell(evaluate(mode.ask()))

    step()
    clock.repeat(step, task.generations)
    return dtlz2(case.objectives)(mode.population())


def _run_pymoo(task: Task, seed: int, clock: Clock) -> Any:
    """It keeps its own settings of crossover and mutation."""
    case = task.case
    kind = getattr(import_module(f"pymoo.algorithms.moo.{case.algorithm.lower()}"), case.algorithm)
    if case.algorithm == "NSGA2":
        algorithm = kind(case.population, eliminate_duplicates=False)
    else:
        vectors = reference_vectors(case)
        count = case.population if case.algorithm == "NSGA3" else len(vectors)
        algorithm = kind(vectors, pop_size=count, eliminate_duplicates=False)
    evaluate = clock.watching(dtlz2(case.objectives))
    problem = import_module("pymoo.core.problem").Problem(
        n_var=case.dimensions, n_obj=case.objectives, xl=0.0, xu=1.0
    )
    problem._evaluate = lambda points, out, *_, **__: out.update(F=evaluate(points))
    with import_module("threadpoolctl").threadpool_limits(1, "blas"):
        algorithm.setup(problem, termination=("n_gen", 1 + task.generations), seed=seed)
        algorithm.next()
        clock.repeat(algorithm.next, task.generations)
    return algorithm.pop.get("F")


PYGMO = Entrant("pygmo", _run_pygmo, ("pygmo",), max_population=_MAX_POPULATION)
PYMOORS = Entrant("pymoors", _run_pymoors, ("pymoors",), max_population=_MAX_POPULATION)
MODE = Entrant("fcmaes MODE", _run_mode, ("fcmaes_rust",), max_population=_MAX_POPULATION)
PYMOO = Entrant("pymoo", _run_pymoo, ("pymoo", "threadpoolctl"), max_population=_MAX_POPULATION)
