"""`torch.export` with a dynamic batch size. `test_cpp_host.py` has the AOTInductor package."""

import io

import pytest
import torch
from torch.export import Dim
from torch.utils._pytree import tree_structure, treespec_dumps

import evox_ops
from tests.families.window.table import Geometry, window_sample
from tests.support.checks import as_function_of
from tests.support.exporting import TRACED_ROWS, batched_cases, check_outputs, export, inputs_of
from tests.support.table import BY_NAME, FAMILIES, OPERATORS, for_each_function
from tests.support.tensors import Maker, special

DISTINCT = [op for op in OPERATORS if not (op.is_alias or op.traces_like_another)]
BATCH_SIZES = [1, 2, 7, 67]


def saved_and_loaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    return torch.export.load(file)


def check_batch_sizes(model, cases_of, sizes=BATCH_SIZES):
    for rows in sizes:
        cases = cases_of(rows)
        check_outputs(model(*inputs_of(cases, rows)), cases)


@pytest.mark.parametrize("family", FAMILIES)
def test_saved_program_serves_any_batch_size(family):
    def cases_of(rows):
        return batched_cases([op for op in DISTINCT if op.family == family], rows)

    program = export(cases_of(TRACED_ROWS), Dim("rows"))
    for stage in (program, program.run_decompositions()):
        check_batch_sizes(saved_and_loaded(stage).module(), cases_of)


@for_each_function()
def test_saved_program_returns_the_functions_own_type(op):
    class Module(torch.nn.Module):
        def forward(self, *inputs):
            return function(*inputs)

    sample = op.samples.typical(Maker(op.default_dtype), 3, 4)
    function, inputs = as_function_of(op.function, sample)
    result = saved_and_loaded(torch.export.export(Module(), inputs)).module()(*inputs)
    assert type(result) is type(function(*inputs))
    op.check(result, sample)


def test_named_tuple_keeps_its_saved_name():
    structure = tree_structure(evox_ops.nanmin(torch.ones(2)))
    assert '"evox_ops.ValuesAndIndices"' in treespec_dumps(structure)
    structure = tree_structure(evox_ops.nearest(torch.ones(2, 2)))
    assert '"evox_ops.DistancesAndIndices"' in treespec_dumps(structure)


@pytest.mark.parametrize("window", [3, 11], ids=["unrolled", "kernel"])
@pytest.mark.parametrize(("stride", "padding"), [(1, "VALID"), (3, "SAME")])
def test_window_that_shrinks_the_batch_refuses_to_give_under_two_rows(window, stride, padding):
    op = BY_NAME["reduce_window.max"]

    def cases_of(rows):
        geometry = Geometry([rows, 5], [window, 1], [stride, 1], padding)
        return [(op, window_sample(Maker(values=special), "max", geometry))]

    model = export(cases_of(TRACED_ROWS), Dim.DYNAMIC).run_decompositions().module()
    fewest = window + 1 if padding == "VALID" else stride + 1
    check_batch_sizes(model, cases_of, [*range(fewest, fewest + stride), 67])
    with pytest.raises(AssertionError, match="Guard failed"):
        model(*inputs_of(cases_of(2), 2))
