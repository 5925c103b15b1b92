"""What a generation is compared with, besides the unpatched library: its floor, and pymoo."""

from importlib import import_module

import torch

from ...rows import Call, Inputs, Peer
from .case import EARLIER_GENERATIONS, Case


def floor(case: Case, at_most: float) -> Peer:
    """A generation with no selection, made of EvoX's own operators. Ours may take `at_most`."""

    def bind(_: Inputs) -> Call:
        evox, count = import_module("evox"), case.population
        cross = evox.operators.crossover.simulated_binary
        mutate = evox.operators.mutation.polynomial_mutation
        problem = import_module("evox.problems.numerical").DTLZ2(case.dimensions, case.objectives)
        bounds = torch.zeros(case.dimensions), torch.ones(case.dimensions)
        points = torch.rand(count, case.dimensions)
        costs = problem.evaluate(points)

        def step() -> tuple[torch.Tensor, torch.Tensor]:
            parents = points[torch.randint(count, (count,))]
            children = evox.utils.clamp(mutate(cross(parents), *bounds), *bounds)
            merged_costs = torch.cat([costs, problem.evaluate(children)])
            kept = torch.randperm(len(merged_costs))[:count]
            return torch.cat([points, children])[kept], merged_costs[kept]

        return step

    return Peer(
        "no selection", bind, 1 / at_most, same_result=False, requires=("evox",), is_yardstick=True
    )


def pymoo(case: Case, target: float | None) -> Peer:
    """Its algorithm of the same name, on EvoX's reference vectors.

    It keeps duplicates, as EvoX does, which spares it a third of its time or more.
    """

    def bind(_: Inputs) -> Call:
        module = import_module(f"pymoo.algorithms.moo.{case.algorithm.lower()}")
        if case.algorithm == "NSGA2":
            algorithm = module.NSGA2(case.population, eliminate_duplicates=False)
        else:
            sampling = import_module("evox.operators.sampling")
            vectors = sampling.uniform_sampling(case.population, case.objectives)[0]
            size = case.population if case.algorithm == "NSGA3" else len(vectors)
            algorithm = getattr(module, case.algorithm)(
                vectors.double().numpy(), pop_size=size, eliminate_duplicates=False
            )
        problem = import_module("pymoo.problems").get_problem(
            "dtlz2", n_var=case.dimensions, n_obj=case.objectives
        )
        algorithm.setup(problem, termination=("n_gen", 100), seed=0)
        for _generation in range(1 + EARLIER_GENERATIONS):
            algorithm.next()
        step: Call = algorithm.next
        return step

    return Peer("pymoo", bind, target, same_result=False, requires=("evox", "pymoo"))
