"""The package's surface: names, signatures and what importing it does."""

import inspect
from pathlib import Path

import pytest
import torch

import evox_ops
from tests.support.checks import run_python
from tests.support.table import OPERATORS

pytestmark = pytest.mark.quick

NAMES = sorted({op.name for op in OPERATORS})


@pytest.mark.parametrize("name", NAMES)
def test_function_is_exported_documented_and_typed(name):
    function = getattr(evox_ops, name)
    assert name in evox_ops.__all__
    assert function.__doc__
    assert set(function.__annotations__) == {*inspect.signature(function).parameters, "return"}


@pytest.mark.parametrize("name", NAMES)
def test_parameter_names_and_defaults(name):
    parameters = inspect.signature(getattr(evox_ops, name)).parameters
    untyped = [p.replace(annotation=inspect.Parameter.empty) for p in parameters.values()]
    assert {", ".join(map(str, untyped))} == {op.signature for op in OPERATORS if op.name == name}
    packet = getattr(torch.ops.evox_ops, name)
    # That one is about callables, which no operator takes.
    names = [name for name in parameters if name != "associative"]
    for overload in packet.overloads():
        registered = [argument.name for argument in getattr(packet, overload)._schema.arguments]
        assert registered[: len(names)] == names


def test_build_info():
    info = evox_ops.build_info()
    assert set(info) == {"version", "torch", "instruction_set", "openmp", "cuda"}
    assert info["version"] == evox_ops.__version__
    assert info["torch"].split(".")[:2] == torch.__version__.split(".")[:2]
    assert info["cuda"] is None or torch.version.cuda is not None


def test_library_path_is_absolute_and_names_the_loaded_library():
    assert Path(evox_ops.library_path()).is_absolute()
    assert evox_ops.library_path() in torch.ops.loaded_libraries


def test_import_and_eager_calls_load_nothing_heavy():
    script = """
import sys, torch
before = set(sys.modules)
import evox_ops
evox_ops.nanmin(evox_ops.clip(torch.ones(3)))
print(*set(sys.modules) - before)
"""
    loaded = set(run_python("-c", script).split())
    assert "evox_ops" in loaded
    assert not loaded & {"evox", "jax", "torch._inductor", "torch._dynamo"}
