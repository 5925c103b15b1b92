"""The operators on DTensors. The checks themselves are in `dtensor_checks.py`."""

import pytest
import torch

from tests.support.checks import run_python
from tests.support.ranks import Ranks
from tests.support.table import OPERATORS

CHECKS = "tests.integration.distributed.dtensor_checks"


def for_each_name(where=lambda op: True):
    return pytest.mark.parametrize("name", [str(op) for op in OPERATORS if where(op)])


@pytest.fixture(scope="module")
def two_ranks():
    ranks = Ranks(2, CHECKS)
    yield ranks.run
    ranks.stop()


@pytest.mark.quick
def test_every_operator_that_takes_a_tensor_has_a_rule():
    """If this fails, `declare` the core dims of the operator in evox_ops/_ops."""

    def takes_tensor(name):
        schema = torch._C._get_schema(*name.partition(".")[::2])
        return any("Tensor" in str(argument.type) for argument in schema.arguments)

    def has_rule(name):
        return torch._C._dispatch_has_kernel_for_dispatch_key(name, "PythonTLSSnapshot")

    names = [name for name in torch._C._dispatch_get_all_op_names() if "evox_ops::" in name]
    assert "evox_ops::_reduce" in names
    assert [name for name in names if takes_tensor(name) and not has_rule(name)] == []


def test_import_and_plain_calls_do_not_import_dtensor():
    script = """
import sys, torch, evox_ops
evox_ops.reduce_window(evox_ops.clip(torch.ones(3)), 0, lambda a, b: a + b, (2,))
print(*sys.modules)
"""
    loaded = run_python("-c", script).split()
    assert "evox_ops._transforms.dtensor" in loaded
    assert "torch.distributed.tensor" not in loaded


@for_each_name()
def test_values_with_any_placements(two_ranks, name):
    two_ranks("check_values", name)


@for_each_name(lambda op: op.differentiable and not op.is_alias)
def test_gradients_with_any_placements(two_ranks, name):
    two_ranks("check_gradients", name)


@for_each_name(lambda op: not op.is_random)
def test_rows_need_no_communication(two_ranks, name):
    two_ranks("check_rows_need_no_communication", name)


@pytest.mark.parametrize(
    "subject",
    [
        "higher_derivatives",
        pytest.param(
            "transforms",
            marks=pytest.mark.skipif(torch.__version__ < "2.13", reason="DTensor lacks aten.ne"),
        ),
        "changes_in_place_spoil_no_gradient",
        "forward_derivative_is_refused",
        "private_operators",
        "sharded_queries_need_no_communication",
        "a_global_order_is_gathered_once",
        "numbers_and_plain_scalars",
        "stacked_operands",
        "layouts",
        pytest.param(
            "strided_shards",
            marks=pytest.mark.skipif(torch.__version__ < "2.13", reason="torch cannot gather them"),
        ),
        "plain_tensors_need_implicit_replication",
        "bad_arguments",
        "callable",
        "associative_callable",
        "callable_on_rows",
        "draws",
        "variation_keeps_free_dims_sharded",
        "variation_draws",
        "private_selections",
    ],
)
def test_on_two_ranks(two_ranks, subject):
    two_ranks(f"check_{subject}")


@pytest.mark.parametrize(
    "backend",
    ["aot_eager", pytest.param("inductor", marks=[pytest.mark.inductor, pytest.mark.slow])],
)
def test_compiled(two_ranks, backend):
    two_ranks("check_compiled", backend)


@pytest.mark.slow
def test_square_mesh():
    ranks = Ranks(4, CHECKS)
    ranks.run("use_mesh", 2, 2)
    for op in OPERATORS:
        ranks.run("check_values", str(op))
        if op.differentiable:
            ranks.run("check_gradients", str(op))
    for subject in ("higher_derivatives", "callable", "draws", "variation_draws"):
        ranks.run(f"check_{subject}")
    ranks.stop()
