"""The patch reaches what was imported, built or compiled before it, and a worker process."""

import copy
import inspect
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch

import evox_ops
from tests.support.exporting import needs_torchscript

from .studies import build
from .workflows import evox, make_workflow, our_operators_in


@pytest.mark.quick
def test_names_imported_earlier():
    from evox.metrics import igd
    from evox.utils import clamp_float

    far = torch.tensor([[1000.0, 1000]]).repeat(30, 1)

    def exact():
        distance = igd(far + torch.tensor([0, 2**-10]), pf=far)
        return [distance == 2**-10, clamp_float(torch.tensor(1e8), 1, ub=2) == 2]

    signature = inspect.signature(igd)
    assert not any(exact())
    with evox_ops.patch_evox():
        assert all(exact())
        assert inspect.signature(igd) == signature
    assert not any(exact())


@pytest.mark.quick
def test_algorithm_built_earlier(library):
    algorithm, costs = build(library, "RVEA"), torch.rand(9, 3)

    def select():
        algorithm.selection(costs, costs, algorithm.reference_vector, 0.5)

    with evox_ops.patch_evox():
        assert "nearest" in our_operators_in(select)
    assert not our_operators_in(select)


@pytest.mark.quick
def test_undo_reaches_what_was_built_or_imported_while_patched():
    with evox_ops.patch_evox():
        from evox.metrics import igd

        algorithm, costs = build("evox", "RVEA"), torch.rand(9, 3)
    assert not our_operators_in(lambda: igd(costs, costs))
    assert not our_operators_in(lambda: algorithm.selection(costs, costs, costs, 0.5))


@pytest.mark.quick
def test_what_was_bound_earlier_can_be_pickled():
    algorithm, clamp = build("evox", "RVEA"), evox.utils.clamp
    with evox_ops.patch_evox():
        assert pickle.loads(pickle.dumps(algorithm)).selection is algorithm.selection
        assert pickle.loads(pickle.dumps(clamp)) is copy.deepcopy(clamp) is clamp


@needs_torchscript
def test_name_imported_earlier_is_scripted_as_ours():
    from evox.utils import clamp_float

    def run_new_script():
        def limited(x: torch.Tensor):
            return clamp_float(x, 1.0, 2.0)

        return torch.jit.script(limited)(torch.tensor(1e8))

    assert run_new_script() != 2
    with evox_ops.patch_evox():
        assert run_new_script() == 2
    assert run_new_script() != 2


@needs_torchscript
def test_ranking_is_scripted_as_ours():
    rank = evox.operators.selection.non_dominate_rank
    with evox_ops.patch_evox():
        assert torch.jit.script(rank)(torch.tensor([[torch.nan], [0]])).tolist() == [1, 0]


def assert_compiled_calls_follow_the_patch(function, operator, *arguments):
    torch.compiler.reset()
    graphs_run = []

    def backend(graph, inputs):
        return lambda *inputs: graphs_run.append(graph.code) or graph(*inputs)

    def calls_ours():
        compiled(*arguments)
        return f"evox_ops.{operator}" in graphs_run.pop()

    compiled = evox.compile(function, backend=backend, fullgraph=True)
    # More rounds than Dynamo would compile anew.
    for _ in range(torch._dynamo.config.recompile_limit + 1):
        assert not calls_ours()
        with evox_ops.patch_evox():
            assert calls_ours()


@pytest.mark.parametrize("is_inlined", [False, True])
def test_function_compiled_earlier(is_inlined):
    from evox.metrics import igd

    function = (lambda costs, front: igd(costs, front)) if is_inlined else igd
    assert_compiled_calls_follow_the_patch(function, "nearest", torch.rand(4, 2), torch.rand(5, 2))


def test_method_compiled_earlier():
    algorithm, costs = build("evox", "RVEAa"), torch.rand(9, 3)
    assert_compiled_calls_follow_the_patch(
        lambda: algorithm._rv_regeneration(costs, costs), "nearest"
    )


def test_workflow_compiled_earlier():
    workflow = make_workflow("DE")
    workflow.init_step()
    assert_compiled_calls_follow_the_patch(workflow.step, "clamp")


def operators_of_a_selection(algorithm):
    costs = torch.rand(9, 3)
    return our_operators_in(lambda: algorithm.selection(costs, costs, costs, 0.5))


def test_spawned_worker_is_patched_by_its_initializer():
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, initializer=evox_ops.patch_evox) as pool:
        assert "nearest" in pool.submit(operators_of_a_selection, build("evox", "RVEA")).result()
