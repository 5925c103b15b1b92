"""Runs of evosax on Sphere, with EvoX's coefficients: jitted by the step, or as one `lax.scan`.

It keeps no bounds. Its PSO draws two numbers for a particle, where EvoX's draws two for a variable.
"""

from functools import cache, partial
from importlib import import_module
from typing import Any

from ..rows import Function
from .race import Clock, Entrant, Task

_KINDS: dict[str, tuple[str, dict[str, Any]]] = {
    "PSO": ("PSO", {"inertia_coeff": 0.6, "cognitive_coeff": 2.5, "social_coeff": 0.8}),
    "DE": ("DifferentialEvolution", {"elitism": False, "differential_weight": 0.5}),
}


@cache
def _compile(task: Task, is_scanned: bool) -> tuple[Function, Function]:
    """One function from a key to the first state, and one that advances a key and a state."""
    jax, case = import_module("jax"), task.case
    kind, coefficients = _KINDS[case.algorithm]
    algorithm = getattr(import_module("evosax.algorithms"), kind)(
        case.population, jax.numpy.zeros(case.dimensions)
    )
    params = algorithm.default_params.replace(**coefficients)

    def sphere(points: Any) -> Any:
        return (points * points).sum(1)

    def begin(key: Any) -> Any:
        low, high = case.bounds
        points = jax.random.uniform(key, (case.population, case.dimensions), "float32", low, high)
        return algorithm.init(key, points, sphere(points), params)

    def step(key: Any, state: Any) -> tuple[Any, Any]:
        key, ask_key, tell_key = jax.random.split(key, 3)
        points, state = algorithm.ask(ask_key, state, params)
        return key, algorithm.tell(tell_key, points, sphere(points), state, params)[0]

    def scan(key: Any, state: Any) -> Any:
        return jax.lax.scan(
            lambda carry, _: (step(*carry), None), (key, state), length=task.generations
        )[0]

    begin_jitted, key = jax.jit(begin), jax.random.key(0)
    advance = jax.jit(scan if is_scanned else step, donate_argnums=1)
    # Twice, since the first state has weakly typed numbers and the later ones may not.
    advance(*advance(key, begin_jitted(key)))
    return begin_jitted, advance


def _run(is_scanned: bool, task: Task, seed: int, clock: Clock) -> Any:
    jax, (begin, advance) = import_module("jax"), _compile(task, is_scanned)
    first_key, key = jax.random.split(jax.random.key(seed))
    state = jax.block_until_ready(begin(first_key))
    clock.start()
    for _ in range(1 if is_scanned else task.generations):
        key, state = advance(key, state)
    jax.block_until_ready(state)
    clock.stop()
    return state.best_fitness


def evosax_peers(algorithm: str) -> list[Entrant]:
    if algorithm not in _KINDS:
        return []
    # In its DE, each member draws from a vector of probabilities as long as the population.
    limit = 2000 if algorithm == "DE" else None
    return [
        Entrant(f"evosax, {name}", partial(_run, is_scanned), ("evosax",), max_population=limit)
        for name, is_scanned in (("jit step", False), ("scan", True))
    ]
