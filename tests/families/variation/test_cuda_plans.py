"""Inputs on either side of each choice that the CUDA launch plans make. They hold on any device."""

import pytest
import torch

import evox_ops
from tests.families.variation import model
from tests.families.variation.table import OPERANDS, chancy_call
from tests.support.tensors import Maker

pytestmark = [pytest.mark.cuda_plans, pytest.mark.quick]

X, BAD = torch.ones(2, 2), torch.tensor([0, 3])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("simulated_binary", (X, BAD)),
        ("polynomial_mutation", (X, BAD, 2)),
        ("differential_trial", (X, BAD[:, None], 1, 1, 0, 1)),
        ("differential_trial", (X, -BAD[:, None], 1, 1, 0, 1)),
        ("swarm_step", (X, X, X, X, 1, 1, 1, BAD, 2)),
    ],
)
def test_bad_tensor_values_stop_the_call(name, arguments):
    """On a GPU that ends the process's use of CUDA, so test_cuda.py has a process for it."""
    message = rf"evox_ops\.{name}: |evox_ops: a variation operator got a bad value"
    with pytest.raises((ValueError, IndexError, RuntimeError), match=message):
        getattr(evox_ops, name)(*arguments)


def test_row_that_is_not_there_stops_the_take():
    with pytest.raises((IndexError, RuntimeError), match=r"evox_ops\._take_rows: "):
        torch.ops.evox_ops._take_rows([X], BAD)


@pytest.mark.parametrize("name", OPERANDS)
def test_a_thread_varies_four_genes_of_any_rows_or_the_last_of_a_set(name, device):
    make = Maker(device=device)
    rows = 2 if name == "simulated_binary" else 1
    one_row = [(rows, columns) for columns in (1, 3, 4, 5, 7, 8, 9)]
    straddling = [(rows * count, columns) for count in (3, 7) for columns in (1, 2, 3, 5, 6)]
    for shape in [*one_row, *straddling, (rows * 103, 5)]:
        operand_shapes = [[3, shape[0], 1], shape[1:]]
        model.check(name, chancy_call(name, make, [3, *shape], operand_shapes), device)


@pytest.mark.parametrize("rounds", [1, 2, 3, 4, 5, 512, 513])
def test_a_thread_plays_two_rounds_or_the_last_of_a_set(rounds, device):
    model.check("tournament", chancy_call("tournament", Maker(device=device), [3, rounds]), device)
