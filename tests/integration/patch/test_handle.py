"""What `patch_evox` replaces, what it leaves, and how it is undone."""

import importlib.metadata
import importlib.util
import inspect
import re
import sys

import pytest
import torch

import evox_ops
from evox_ops._evox.patch import plan
from tests.support.checks import run_python

from .workflows import Recorder, evox, make_workflow, our_operators_in, run, share_outside_bounds

needs_evomo = pytest.mark.skipif(not importlib.util.find_spec("evomo"), reason="needs evomo")


def bindings():
    """Every function in a module of either library or in one of its classes, and its code."""
    evox_ops.patch_evox().undo()  # This imports them.
    modules = {
        name: m for name, m in sys.modules.items() if name.split(".")[0] in ("evox", "evomo")
    }
    classes = {
        f"{name}.{kind.__name__}": kind
        for name, module in modules.items()
        for kind in vars(module).values()
        if inspect.isclass(kind) and kind.__module__ == name
    }
    return {
        (path, name): (value, value.__code__)
        for path, owner in (modules | classes).items()
        for name, value in vars(owner).items()
        if inspect.isfunction(value)
    }


def pretend_version(monkeypatch, package, version):
    real = importlib.metadata.version
    monkeypatch.setattr(
        importlib.metadata, "version", lambda name: version if name == package else real(name)
    )


@pytest.mark.quick
def test_every_binding_of_a_public_function_is_replaced_and_all_are_restored():
    before = bindings()
    with evox_ops.patch_evox() as patch:
        after = bindings()
        changed = {key for key in before if after[key] != before[key]}
        assert all(f".{name}" in repr(patch) for _, name in changed)
        assert "left" not in repr(patch)
    assert {before[key] for key in changed}.isdisjoint(after.values())
    names = {name for path, name in changed if path.startswith("evox.")}
    assert len(names & set(evox_ops.__all__)) == 19
    assert names >= {"ref_vec_guided", "igd", "gd", "hv", "cal_hv", "step", "_rv_regeneration"}
    assert bindings() == before
    assert "replaced nothing" in repr(patch)


@pytest.mark.quick
def test_replacements_take_the_libraries_arguments():
    changes = plan.plan()
    assert len(changes.functions) > 30
    for change in changes.functions + changes.imports:
        ours, theirs = (inspect.signature(f).parameters for f in (change.ours, change.theirs))
        assert list(ours)[: len(theirs)] == list(theirs)
        for name, parameter in ours.items():
            if name not in theirs:
                assert parameter.default is not parameter.empty
            else:
                assert theirs[name].default in (parameter.empty, parameter.default)


@pytest.mark.quick
def test_a_function_that_someone_else_has_replaced_is_left(monkeypatch):
    monkeypatch.setattr(evox.metrics, "igd", torch.no_grad()(evox.metrics.igd))
    monkeypatch.setattr(evox.utils, "clip", evox_ops.clip)
    with evox_ops.patch_evox() as patch:
        assert "left evox.metrics.igd, since it is not the library's own" in repr(patch)
        assert evox.utils.clip(torch.tensor(2.0)) == 1
        assert evox.utils.clamp is evox_ops.clamp


@needs_evomo
@pytest.mark.parametrize(
    ("version", "reason", "replaces_functions"),
    [("0.2.2", r"EvoMO, since 0\.2\.2 is too old", False), ("0.9.0", r"\.cal_hv.* 0\.9\.0", True)],
)
def test_other_releases_of_evomo(monkeypatch, version, reason, replaces_functions):
    before = bindings()
    pretend_version(monkeypatch, "evomo", version)
    with evox_ops.patch_evox() as patch:
        changed = {key for key, _ in before.items() - bindings().items()}
        assert re.search(f"left .*{reason}", repr(patch))
    assert ("evox.algorithms.mo.hype", "cal_hv") in changed
    assert ("evomo.algorithms.hype", "cal_hv") not in changed
    assert (("evomo.algorithms.hype", "non_dominate_rank") in changed) == replaces_functions


@needs_evomo
def test_a_broken_evomo_is_left_whole_and_evox_is_patched(monkeypatch):
    before = bindings()
    monkeypatch.delattr("evomo.algorithms.nsga3.NSGA3._survive")
    with evox_ops.patch_evox() as patch:
        assert re.search("left EvoMO, .*_survive", repr(patch))
        assert evox.utils.clamp is evox_ops.clamp
        key = "evomo.algorithms.nsga3", "non_dominate_rank"
        assert bindings()[key] == before[key]


def test_evomo_is_optional(monkeypatch):
    monkeypatch.setitem(sys.modules, "evomo", None)
    with evox_ops.patch_evox() as patch:
        assert evox.utils.clamp is evox_ops.clamp
        assert "evomo" not in repr(patch).lower()


def test_patch_before_importing_either_library():
    script = """
import importlib.util, torch, evox_ops
patch = evox_ops.patch_evox()
from evox.algorithms.mo import nsga2, nsga3
assert nsga2.clamp is evox_ops.clamp
if importlib.util.find_spec("evomo"):
    from evomo.algorithms import gde3
    assert gde3.non_dominate_rank(torch.tensor([[torch.nan], [0]])).tolist() == [1, 0]
patch.undo()
print(nsga3.non_dominate_rank(torch.tensor([[1.0, 1], [0, 0]])).tolist())
"""
    assert run_python("-c", script).strip() == "[1, 0]"


@needs_evomo
@pytest.mark.parametrize("patch_imports_evomo", [True, False])
def test_evomo_frees_no_operator_that_evox_points_to(patch_imports_evomo):
    """A stale pointer seldom crashes, so this looks for each entry just as it is defined again."""
    script = f"""
import sys, torch, evox, evox_ops
entries, define = torch._C._dispatch_get_all_op_names, torch.library.Library.define
evoxs = set(entries())

def watched_define(library, schema, **options):
    name = library.ns + "::" + schema.partition("(")[0]
    if name in evoxs:
        print("kept" if name in entries() else "freed")
    return define(library, schema, **options)

torch.library.Library.define = watched_define
if not {patch_imports_evomo}:
    sys.modules["evomo"] = None
evox_ops.patch_evox().undo()
if not {patch_imports_evomo}:
    del sys.modules["evomo"]
    import evomo.algorithms
costs = torch.tensor([[1.0, 1], [0, 0]])
assert evox.operators.selection.non_dominate_rank(costs).tolist() == [1, 0]
"""
    assert run_python("-c", script).split() == ["kept"] * 3


@pytest.mark.quick
@pytest.mark.parametrize("name", ["PSO", "CSO"])
def test_undone_evox_calls_none_of_ours_and_leaves_its_bounds_again(name):
    evox_ops.patch_evox().undo()
    workflow = make_workflow(name, Recorder())
    run(workflow, 20)
    assert share_outside_bounds(workflow.monitor) > 0
    assert not our_operators_in(workflow.step)


@pytest.mark.quick
def test_internals_of_an_untested_release_are_left_alone(monkeypatch):
    step = evox.algorithms.NSGA3.step.__code__
    pretend_version(monkeypatch, "evox", "1.99.0")
    with evox_ops.patch_evox() as patch:
        assert evox.utils.clamp is evox_ops.clamp
        assert evox.algorithms.NSGA3.step.__code__ is step
        assert re.search(r"left .*NSGA3\.step.* not tested with EvoX 1\.99\.0", repr(patch))


@pytest.mark.quick
def test_a_handle_undoes_only_its_own_call_and_only_once():
    with evox_ops.patch_evox() as first:
        evox_ops.patch_evox().undo()
        assert evox.utils.clamp is evox_ops.clamp
    assert evox.utils.clamp is not evox_ops.clamp
    with evox_ops.patch_evox():
        first.undo()
        assert evox.utils.clamp is evox_ops.clamp


@pytest.mark.quick
def test_undo_reaches_a_module_imported_while_patched(monkeypatch):
    original = evox.utils.clamp
    late = type(sys)("evox.late")
    monkeypatch.setitem(sys.modules, late.__name__, late)
    with evox_ops.patch_evox():
        exec("from evox.utils import clamp as limit", vars(late))
        assert late.limit is evox_ops.clamp
    assert late.limit is original


@pytest.mark.quick
def test_missing_evox_is_an_import_error(monkeypatch):
    for name in [name for name in sys.modules if name.split(".")[0] == "evox"]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match=r"^evox_ops\.patch_evox: needs EvoX"):
        evox_ops.patch_evox()
