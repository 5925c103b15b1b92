"""Many samples of the table as one module, since each export is slow. A case is (op, sample)."""

import pytest
import torch
from torch.utils._pytree import tree_map

from tests.support.checks import Match, assert_matches, tensors_in
from tests.support.tensors import Maker, ordinary, special

# The batch size to trace with. No sample has another size or argument of this value.
TRACED_ROWS = 23

needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "load"), reason="this torch no longer offers TorchScript"
)


class Calls(torch.nn.Module):
    """Runs the cases on other tensors. The first input is as long as the batch."""

    def __init__(self, cases):
        super().__init__()
        self.call_each = lambda respell: [op.function(*tree_map(respell, s)) for op, s in cases]
        self.eval()

    def forward(self, batch, *tensors):
        remaining = iter(tensors)

        def respell(leaf):
            if isinstance(leaf, torch.Tensor):
                return next(remaining)
            return batch.shape[0] if type(leaf) is int and leaf == TRACED_ROWS else leaf

        return tensors_in(self.call_each(respell))


def inputs_of(cases, rows=TRACED_ROWS):
    return torch.empty(rows), *tensors_in([sample for _, sample in cases])


def export(cases, rows=None):
    """`rows`, a `torch.export.Dim`, stands for each size that is `TRACED_ROWS`."""
    inputs = inputs_of(cases)
    batch, *others = (
        {dim: rows for dim, size in enumerate(x.shape) if size == TRACED_ROWS} for x in inputs
    )
    shapes = rows and (batch, tuple(others))
    return torch.export.export(Calls(cases), inputs, dynamic_shapes=shapes)


def check_outputs(outputs, cases, closest=Match.EXACT):
    """Compares what `Calls` returned with the references, no more closely than `closest`."""
    remaining = iter(outputs)
    for op, sample in cases:
        expected = tensors_in(op.reference(*sample))
        actual = [next(remaining) for _ in expected]
        assert_matches(
            actual, expected, closest if op.match is Match.EXACT else op.match, (str(op), *sample)
        )
    assert next(remaining, None) is None


def batched_cases(operators, rows, values=None):
    """Each operator with the batch in either dim, so that it also works along the batch."""
    cases = []
    for op in operators:
        make = Maker(op.default_dtype, values=values or (ordinary if op.accumulates else special))
        shapes = [(rows, 5)] if op.traces_like_another else [(rows, 5), (5, rows)]
        cases += [(op, op.samples.typical(make, *shape)) for shape in shapes]
        if op.samples.atypical:
            cases += [(op, op.samples.atypical(make, rows))]
    return cases
