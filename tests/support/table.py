"""Every family's table in one. A new row enters every test in `contracts`."""

import importlib

import pytest

from tests.support.checks import ROOT

_TABLES = [
    importlib.import_module(f"tests.families.{path.parent.name}.table")
    for path in sorted(ROOT.glob("tests/families/*/table.py"))
]

OPERATORS = [op for table in _TABLES for op in table.OPERATORS]
PRIVATE_OPERATORS = {
    op.name: op for table in _TABLES for op in getattr(table, "PRIVATE_OPERATORS", [])
}
HELPERS = {helper.name: helper for table in _TABLES for helper in getattr(table, "HELPERS", [])}

BY_NAME = {str(op): op for op in OPERATORS}
FAMILIES = sorted({op.family for op in OPERATORS})


def first_row(name):
    return next(op for op in OPERATORS if op.name == name)


def for_each_operator(where=lambda op: True, is_slow=lambda op: False):
    """Parametrises a test by `op`. The representatives are marked quick."""
    rows = [
        pytest.param(
            op,
            id=str(op),
            marks=[pytest.mark.quick] if op.is_representative else [pytest.mark.slow] * is_slow(op),
        )
        for op in OPERATORS
        if where(op)
    ]
    return pytest.mark.parametrize("op", rows)


def for_each_function():
    """Parametrises a test by `op`, with one row for each function that is not an alias."""
    return for_each_operator(lambda op: first_row(op.name) is op and not op.is_alias)


def for_each_operator_and_dtype(where=lambda op: True, is_quick=lambda op: True):
    """Parametrises a test by `op` and `dtype`. Only a default dtype is marked quick."""
    rows = [
        pytest.param(
            op,
            dtype,
            id=f"{op}-{str(dtype).removeprefix('torch.')}",
            marks=[pytest.mark.quick] * (dtype == op.default_dtype and is_quick(op)),
        )
        for op in OPERATORS
        if where(op)
        for dtype in op.dtypes
    ]
    return pytest.mark.parametrize(("op", "dtype"), rows)


def check(name, *sample):
    """Holds a row's function to its reference."""
    op = BY_NAME[name]
    op.check(op.function(*sample), sample)
