"""Each row of docs/migrating.md's tables for the libraries that we can install, run in both."""

import math

import numpy as np
import pytest
import torch

import evox_ops
from tests.support import manual
from tests.support.checks import ROOT, gradient, import_with

ROWS = manual.table_rows(ROOT / "docs/migrating.md")
# Quarters, so that EvoX's clamps are exact. `y` has ties, which make the order of keys matter.
ARRAYS = {
    "x": np.float32([[3, -1.5, 0.25, 2], [0.5, 4, -2, 1.25], [3.5, 0.75, 1, 2.75]]),
    "y": np.float32([[1, 0, 1, 0], [2, 2, -1, 0], [1, -1, -1, 3]]),
    "g": np.float32([[3, np.nan, 0.25, 2], [0.5, 4, np.nan, 1.25], [np.nan, 0.75, 1, 2.75]]),
    "i": np.int32([[0, 1, 1, 0], [-1, 2, 0, 1], [1, 0, 3, 0]]),
}


def names_for(module, tensor):
    """What a cell may use besides the operators, taken from torch or a module like NumPy."""
    return {
        **{name: tensor(array) for name, array in ARRAYS.items()},
        **{name: getattr(module, name, None) for name in ("ones", "uint8", "bfloat16")},
        "tensor": tensor,
        "inf": math.inf,
        "nan": math.nan,
    }


def our_names():
    computations = {name: name for name in ("add", "mul", "max")}
    own = {"torch": torch, "grad": gradient}
    return vars(evox_ops) | names_for(torch, torch.tensor) | computations | own


def evox_names():
    evox = pytest.importorskip("evox")
    operators = vars(evox.utils) | vars(evox.operators.selection)
    return operators | names_for(torch, torch.tensor) | {"evox": evox}


def jax_names():
    jax = import_with("jax", "tests.families.window.jax_reference").jax
    if jax.__version_info__ < (0, 10):
        pytest.skip("the page describes JAX 0.10")

    def grad(function, x):
        return jax.grad(lambda x: function(x).sum())(x)

    own = {"jax": jax, "lax": jax.lax, "grad": grad, "maximum": jax.numpy.maximum}
    return vars(jax.lax) | names_for(jax.numpy, jax.numpy.array) | own


def numpy_names():
    return names_for(np, np.array) | {"np": np}


def pandas_names():
    pandas = pytest.importorskip("pandas")
    return names_for(np, lambda x: pandas.DataFrame(x) if np.ndim(x) == 2 else pandas.Series(x))


def bottleneck_names():
    return numpy_names() | {"bn": pytest.importorskip("bottleneck")}


NAMES = {
    "EvoX": evox_names,
    "JAX": jax_names,
    "NumPy": numpy_names,
    "pandas": pandas_names,
    "Bottleneck": bottleneck_names,
}


def for_each_row_with(heading):
    cases = []
    for library in NAMES:
        rows = [row for row in ROWS if heading.format(library) in row]
        assert rows, f"no table has the heading {heading.format(library)}"
        cases += [pytest.param(library, row, id=f"{library}-{n}") for n, row in enumerate(rows, 1)]
    return pytest.mark.parametrize(("library", "row"), cases)


def as_array(value):
    if isinstance(value, (list, tuple)):
        return np.array([as_array(item) for item in value])
    return np.array(value.tolist() if hasattr(value, "tolist") else value)


def assert_same(actual, expected, call):
    actual, expected = as_array(actual), as_array(expected)
    assert actual.shape == expected.shape, call
    # Whole numbers below 2^53 are compared exactly.
    is_whole = np.all((expected == expected.round()) & (abs(expected) < 2**53))
    np.testing.assert_allclose(actual, expected, rtol=0 if is_whole else 1e-6, err_msg=call)


def assert_gives(call_cell, result_cell, names):
    (call,), (result,) = manual.code_spans(call_cell), manual.code_spans(result_cell)
    expected = eval(result, names)
    if isinstance(expected, type):
        with pytest.raises(expected):
            eval(call, names)
    else:
        assert_same(eval(call, names), expected, call)


@for_each_row_with("{}")
def test_spellings_agree(library, row):
    (their_call,) = manual.code_spans(row[library])
    expected = eval(their_call, NAMES[library]())
    our_calls = [span for span in manual.code_spans(row["Here"]) if "(" in span]
    assert our_calls
    for call in our_calls:
        assert_same(eval(call, our_names()), expected, call)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@for_each_row_with("{} gives")
def test_difference(library, row):
    assert row[f"{library} gives"] != row["We give"]
    their_call = row.get("Call") or row[f"{library}'s call"]
    assert_gives(their_call, row[f"{library} gives"], NAMES[library]())
    assert_gives(row.get("Call") or row["Our call"], row["We give"], our_names())
