"""A seeded run with our selections is the run with the library's own, bit for bit."""

import importlib
import importlib.util

import pytest
import torch

import evox_ops
from evox_ops._evox.patch import plan
from evox_ops._evox.patch.replacements import _VARIATION

from .workflows import evox, numerical

HAS_EVOMO = importlib.util.find_spec("evomo")
EVOMOS = importlib.import_module("evomo.algorithms").__all__ if HAS_EVOMO else []
# Ours follow their papers, on other random numbers or with another count of the fronts.
REWRITTEN = {"NSGA3", "SIBEA"}
# Our selections for these round differently. Several of the others cannot run in float64.
IN_FLOAT64 = {"HypE", "LMOCSO", "RVEA", "RVEAa"}
# Two unpatched runs differ too, in the last bits of a `cdist` or a `lstsq`.
UNREPEATABLE = {"AGEMOEA", "MOEAD_DCWV"}
OPTIONS = {
    "HypE": {"n_sample": 5000},  # With few, volumes tie, and then their sums' last bits decide.
    "RVEA": {"fr": 0.5, "max_gen": 4},
    "RVEAa": {"fr": 0.5, "max_gen": 5},  # The run ends before the truncation, which differs.
}


@pytest.fixture
def with_operators_only(monkeypatch):
    """Calls a function under a patch of the operators alone, so both sides breed alike."""

    def operators(release):
        table = for_evox(release)
        public = {
            path: ours
            for path, ours in table.functions.items()
            if path.startswith("evox.utils") or path in _VARIATION or ours.__module__ == "evox_ops"
        }
        return table._replace(functions=public, internals={})

    def call(function, *arguments):
        with monkeypatch.context() as tables:
            tables.setattr(plan, "for_evox", operators)
            tables.setattr(plan, "FOR_EVOMO", plan.FOR_EVOMO._replace(functions={}, internals={}))
            with evox_ops.patch_evox():
                return function(*arguments)

    for_evox = plan.for_evox
    return call


def final_state(library, name, problem, workflow_kind=evox.workflows.StdWorkflow):
    torch.manual_seed(0)
    build = getattr(importlib.import_module(f"{library}.algorithms"), name)
    bounds = {"lb": torch.zeros(problem.d), "ub": torch.ones(problem.d)}
    algorithm = build(pop_size=28, n_objs=problem.m, **bounds, **OPTIONS.get(name, {}))
    workflow = workflow_kind(algorithm, problem)
    workflow.init_step()
    for _ in range(4):
        workflow.step()
    return workflow.algorithm.state_dict()


def assert_patched_run_ends_in(expected, *arguments):
    with evox_ops.patch_evox():
        actual = final_state(*arguments)
    assert actual["fit"].isfinite().any()
    if arguments[1] not in UNREPEATABLE:
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("library", "name"),
    [
        *(pytest.param("evox", name, marks=pytest.mark.quick) for name in [*OPTIONS, "NSGA2"]),
        *(("evomo", name) for name in EVOMOS if name not in REWRITTEN),
    ],
)
def test_run_is_unchanged(library, name, with_operators_only, request):
    if name in IN_FLOAT64:
        request.getfixturevalue("default_float64")
    arguments = library, name, numerical.DTLZ2(12, 3)
    assert_patched_run_ends_in(with_operators_only(final_state, *arguments), *arguments)


def takes_constraints(*arguments):
    """Whether it runs unpatched. Most of EvoMO takes the costs and violations for one tensor."""
    try:
        final_state(*arguments)
    except (AttributeError, TypeError) as error:
        if "'tuple'" not in str(error):
            raise
        return False
    return True


def test_every_constrained_run_is_unchanged(with_operators_only):
    problem = pytest.importorskip("evomo.problems.constrained").MW1()
    workflow_kind = pytest.importorskip("evomo.workflows").UnifiedWorkflow
    names = [name for name in EVOMOS if takes_constraints("evomo", name, problem, workflow_kind)]
    assert "NSGA2" in names
    for name in names:
        arguments = "evomo", name, problem, workflow_kind
        assert_patched_run_ends_in(with_operators_only(final_state, *arguments), *arguments)
