"""The table of operators. A new row in a family's module enters every cross-cutting test."""

import pytest

from tests.families.elementwise import table as elementwise
from tests.families.pareto import table as pareto
from tests.families.random import table as random
from tests.families.reduce import table as reduce
from tests.families.sort import table as sort
from tests.families.window import table as window

OPERATORS = [
    operator
    for family in (elementwise, pareto, random, reduce, sort, window)
    for operator in family.OPERATORS
]

# One row for each distinct route through the dispatcher: the quick selection of slow tests.
REPRESENTATIVES = {
    "clamp",
    "switch",
    "randint",
    "nanmin",
    "reduce.l2",
    "lexsort",
    "reduce_window.max",
}


def for_each_operator(where=lambda op: True):
    """Parametrises a test by `op`. The representatives are marked quick."""
    rows = [
        pytest.param(op, id=str(op), marks=[pytest.mark.quick] * (str(op) in REPRESENTATIVES))
        for op in OPERATORS
        if where(op)
    ]
    return pytest.mark.parametrize("op", rows)


def for_each_function():
    """Parametrises a test by `op`, with one row for each function that is not an alias."""
    first = {op.name: op for op in reversed(OPERATORS) if not op.is_alias}
    return for_each_operator(lambda op: first.get(op.name) is op)


def for_each_operator_and_dtype():
    """Parametrises a test by `op` and `dtype`. Each operator's default dtype is marked quick."""
    rows = [
        pytest.param(
            op,
            dtype,
            id=f"{op}-{str(dtype).removeprefix('torch.')}",
            marks=[pytest.mark.quick] * (dtype == op.default_dtype),
        )
        for op in OPERATORS
        for dtype in op.dtypes
    ]
    return pytest.mark.parametrize(("op", "dtype"), rows)
