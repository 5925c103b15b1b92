"""The names that pickles hold. Each `objects.pickle` was written by its folder's release."""

import importlib
import inspect
import io
import pickle
import typing

import pytest
import torch

import evox_ops
from tests.compatibility import SAVED
from tests.support.exporting import needs_torchscript

pytestmark = pytest.mark.quick

PUBLIC = {name: getattr(evox_ops, name) for name in evox_ops.__all__ if name != "compat"}


@pytest.fixture(scope="module")
def saved():
    return pickle.loads((SAVED / "0.1.0" / "objects.pickle").read_bytes())


def test_other_private_modules_of_a_release_are_gone():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("evox_ops._arguments")
    assert not hasattr(evox_ops, "_reduce")


def test_released_pickles_load(saved):
    assert len(saved["public"]) == 28
    assert all(value is PUBLIC[name] for name, value in saved["public"].items())
    assert all(value is getattr(evox_ops.compat, name) for name, value in saved["compat"].items())
    assert all(value is evox_ops.ReduceFunction[name] for name, value in saved["members"].items())
    assert type(saved["result"]) is evox_ops.ValuesAndIndices
    assert [x.tolist() for x in saved["result"]] == [[1], [2]]
    with saved["undone_patch"] as handle:
        assert repr(handle) == "<EvoxPatch: replaced nothing>"


def test_pickles_of_0_2_0_load_with_the_functions_that_the_patch_put_in():
    objects = pickle.loads((SAVED / "0.2.0-integers" / "objects.pickle").read_bytes())
    assert all(value is PUBLIC[name] for name, value in objects["public"].items())
    assert type(objects["result"]) is evox_ops.DistancesAndIndices
    assert objects["result"].indices.tolist() == [[1], [0], [1]]
    volumes = [f for f in objects["replacements"] if f.__name__ == "hv"]
    assert [hv(torch.ones(1, 2), torch.tensor([3.0, 3])) for hv in volumes] == [4, 4, 4]


def test_released_patch_handle_still_undoes(saved, monkeypatch):
    utils = pytest.importorskip("evox.utils")
    theirs, handle = utils.clamp, pickle.loads(saved["patch"])
    assert ".clamp, " in repr(handle)
    monkeypatch.setattr(utils, "clamp", evox_ops.clamp)
    handle.undo()
    assert utils.clamp is theirs


def test_new_pickles_name_only_the_package():
    assert {value.__module__ for value in PUBLIC.values()} == {"evox_ops"}
    values = [*PUBLIC.values(), *evox_ops.ReduceFunction]
    assert b"evox_ops." not in pickle.dumps(values)
    assert pickle.loads(pickle.dumps(values)) == values
    assert repr(pickle.loads(pickle.dumps(evox_ops.EvoxPatch(())))) == repr(evox_ops.EvoxPatch(()))


@pytest.mark.parametrize("name", PUBLIC)
def test_hints_and_source_are_found(name):
    value = PUBLIC[name]
    assert set(typing.get_type_hints(value)) == set(inspect.get_annotations(value))
    # Python looks for a class's source in the file of its `__module__`.
    if inspect.isfunction(value):
        assert f"def {name}(" in inspect.getsource(value)


class Least(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.function = evox_ops.ReduceFunction.SUM

    def forward(self, x):
        return evox_ops.nanmin(evox_ops.reduce(x, self.function, [1]))


def reloaded(package, program):
    file = io.BytesIO()
    package.save(program, file)
    file.seek(0)
    return package.load(file)


@needs_torchscript
def test_script_names_the_package_and_can_be_saved():
    script = reloaded(torch.jit, torch.jit.script(Least()))
    assert "evox_ops.ValuesAndIndices" in script.code
    assert script(torch.ones(2, 3)).values == 3


def test_exported_program_returns_the_named_tuple():
    x = torch.ones(2, 3)
    result = reloaded(torch.export, torch.export.export(Least(), (x,))).module()(x)
    assert type(result) is evox_ops.ValuesAndIndices
    assert result.values == 3


def test_result_saved_under_its_released_name_loads_with_weights_only(monkeypatch):
    file, result = io.BytesIO(), evox_ops.nanmin(torch.tensor([3.0, 1.0]))
    with monkeypatch.context() as patch:
        patch.setattr(evox_ops.ValuesAndIndices, "__module__", "evox_ops._reduce")
        torch.save(result, file)
    assert b"evox_ops._reduce" in file.getvalue()
    file.seek(0)
    with torch.serialization.safe_globals([evox_ops.ValuesAndIndices]):
        assert torch.load(file, weights_only=True) == result
