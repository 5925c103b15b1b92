"""Losing one of torch's private names costs speed or one feature, and never the import."""

import re

import pytest

from tests.support.checks import ROOT, run_python

pytestmark = pytest.mark.quick

# Torch itself still needs them, so they are hidden only while the package looks.
WITHOUT_THEM = """
import sys, torch
from unittest import mock
modules = ["torch._ops", "torch.jit._builtins", "torch.fx._symbolic_trace", "torch.utils._pytree"]
names = [(torch, "_check"), (torch._C, "_are_functorch_transforms_active")]
names.append((torch._C, "_dispatch_has_kernel_for_dispatch_key"))
kept = [(owner, name, vars(owner).pop(name)) for owner, name in names]
kept_modules = {name: sys.modules[name] for name in modules}
sys.modules.update(dict.fromkeys(modules))
import evox_ops._runtime.private as private
sys.modules.update(kept_modules)
for owner, name, value in kept:
    setattr(owner, name, value)

import evox_ops
x = torch.tensor([3.0, 1.0, 2.0])
assert not private.script_builtins() and private.may_be_transformed()
assert evox_ops.nanmin(x).indices == 1
assert evox_ops.reduce_window(x, 0, torch.hypot, [1]).tolist() == [3, 1, 2]
assert torch.vmap(evox_ops.nanmin)(x[None]).indices.tolist() == [1]
assert torch.vmap(evox_ops.clip)(x).tolist() == [1, 1, 1]
assert torch.ops.evox_ops.rolling(x.long(), "sum", 2).dtype == torch.float64
assert torch.fx.symbolic_trace(lambda x: evox_ops.clamp(x, 0, 2))(x).tolist() == [2, 1, 2]
try:
    evox_ops.reduce_window([x], [0], "add", [2])
except NotImplementedError as error:
    print(error)
"""

WITHOUT_ATTRIBUTES = """
import torch
from torch._ops import OpOverload, OpOverloadPacket

def renaming(kind, old, call):
    init = kind.__init__
    def renamed(self, *args, **kwargs):
        init(self, *args, **kwargs)
        if "evox_ops" in str(self):
            vars(self)["new" + old] = vars(self).pop(old)
    kind.__init__ = renamed
    kind.__call__ = call

renaming(OpOverloadPacket, "_op", lambda self, *a: (vars(self).get("_op") or self.new_op)(*a))
OpOverload.__str__ = lambda self: self._name
renaming(OpOverload, "_schema", OpOverload.__call__)
import evox_ops
x = torch.tensor([3.0, 1.0, 2.0])
print(evox_ops.clamp(x, True, 2).tolist(), torch.ops.evox_ops.clamp(x, 0, 1).tolist())
"""


def test_without_private_modules_and_functions():
    assert "trees of tensors" in run_python("-c", WITHOUT_THEM)


def test_without_private_attributes():
    assert run_python("-c", WITHOUT_ATTRIBUTES).strip() == "[2.0, 1.0, 2.0] [1.0, 1.0, 1.0]"


def test_private_names_are_looked_up_in_one_place():
    """But for the rewrites of Inductor's graph, which are guarded as a whole."""
    private = re.compile(
        r"\btorch(\.\w+)*\._[a-zA-Z]|from torch\S* import (.*, )?_"
        r"|(?<!self)\._(schema|op|op_dispatcher)\b"
    )
    uses = [
        f"{path.name}: {line.strip()}"
        for path in (ROOT / "evox_ops").rglob("*.py")
        for line in path.read_text("utf-8").splitlines()
        if path.name != "private.py"
        and path.parent.name != "_inductor"
        and private.search(line.replace("torch.ops.evox_ops", ""))
    ]
    assert not uses
