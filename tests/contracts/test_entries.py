"""The short way from Python to the dispatcher: what takes it, and that nobody can tell."""

import sys
import threading
from unittest import mock

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import evox_ops
from evox_ops._runtime.entries import entry_to
from tests.support.checks import run_python
from tests.support.table import for_each_function, for_each_operator
from tests.support.tensors import Maker

pytestmark = pytest.mark.quick

X = torch.tensor([-1.0, 0.5, 2.0])


class Passing(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.seen.append(func)
        return func(*args, **kwargs or {})


@for_each_function()
def test_a_plain_call_skips_torch_ops(op):
    sample = op.samples.typical(Maker(op.default_dtype), 4, 5)
    with mock.patch.object(
        type(torch.ops.aten.neg.default), "__call__", side_effect=AssertionError
    ):
        result = op.function(*sample)
    op.check(result, sample)


@for_each_operator()
def test_the_long_way_gives_the_same_result(op):
    for sample in op.samples.small(Maker(op.default_dtype)):
        with Passing():
            result = op.function(*sample)
        op.check(result, sample)


@for_each_function()
def test_arguments_go_by_keyword_too(op):
    args = op.registered_args(*op.samples.typical(Maker(op.default_dtype), 4, 5))
    names = [argument.name for argument in op.overload(args)._schema.arguments]
    keywords = dict(reversed([*zip(names, args, strict=False)][1:]))
    torch.manual_seed(0)
    result = entry_to(op.name)(args[0], **keywords)
    torch.manual_seed(0)
    torch.testing.assert_close(result, op.overload(args)(*args), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((X,), {}),
        ((X, 0, 1, 2), {}),
        ((X, 0, 1), {"lb": 0}),
        ((X, 0, 1), {"other": 0}),
        ((X, 0, "1"), {}),
    ],
)
def test_torch_refuses_what_fits_no_schema(args, kwargs):
    assert entry_to("clamp")(*args, **kwargs) is None
    with pytest.raises(RuntimeError, match="evox_ops::clamp"):
        torch.ops.evox_ops.clamp(*args, **kwargs)


def test_torch_ops_goes_through_an_entry():
    """Torch's own callee is bound by pybind11, which writes a docstring."""
    assert torch.ops.evox_ops._promote.op.__doc__
    assert torch.ops.evox_ops.clamp.op.__doc__ is None


def test_torch_ops_takes_none_where_its_entry_declines():
    class Module(torch.nn.Module):
        def forward(self, x):
            clamp = torch.ops.evox_ops.clamp
            return clamp(x, None, 1.0) + clamp(x, ub=None, lb=-x)

    exported = torch.export.export(Module(), (X,)).module()
    compiled = torch.compile(Module(), backend="aot_eager", fullgraph=True)
    for module in (exported, compiled, torch.fx.symbolic_trace(Module())):
        assert module(X).tolist() == [0, 1, 3]


def test_subclasses_and_modes_see_the_operator():
    class Subclass(torch.Tensor):
        pass

    class Dispatching(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **kwargs or {})

    for clamp in (evox_ops.clamp, torch.ops.evox_ops.clamp):
        assert type(clamp(X, X.as_subclass(Subclass), 1)) is Subclass
    with Passing() as mode:
        evox_ops.clamp(X, 0, 1)
        torch.ops.evox_ops.clamp(X, 0, 1)
    assert mode.seen[-2:] == [torch.ops.evox_ops.clamp.Scalar, torch.ops.evox_ops.clamp]
    seen = []
    with torch.inference_mode(), Dispatching():
        evox_ops.reduce_window(X, 0, "add", [2])
    assert seen == [torch.ops.evox_ops.reduce_window.default]


@pytest.mark.parametrize("high", [1000, torch.tensor([7, 2**40])])
@pytest.mark.parametrize("has_generator", [False, True])
def test_a_draw_takes_its_seed_as_a_graph_does(high, has_generator):
    def twice(draw):
        torch.manual_seed(3)
        generator = torch.Generator().manual_seed(4) if has_generator else None
        return [draw(generator).tolist() for _ in range(2)]

    def as_a_graph(generator):
        seed, low = torch.randint(2**62, (), generator=generator), torch.tensor(0)
        return torch.ops.evox_ops._randint(seed, low, torch.as_tensor(high), [9, 2], torch.int64)

    assert twice(lambda g: evox_ops.randint(0, high, (9, 2), generator=g)) == twice(as_a_graph)


def test_other_threads_run_during_a_call():
    may_run, has_run = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: may_run.wait() and has_run.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The thread then runs only if a call lets it.
    try:
        thread.start()
        may_run.set()
        # Small arguments, and a large result that is kept: freeing it would let the thread run.
        results = []
        while not has_run.is_set() and len(results) < 100:
            results.append(evox_ops.randint(0, 9, [2**20], torch.uint8))
        assert has_run.is_set()
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_the_package_works_without_the_module():
    script = """
import sys, torch
sys.modules["evox_ops._entry"] = None
import evox_ops
x = torch.tensor([1, 2, 4])
print(evox_ops.clamp(x, 2, 3).tolist(), torch.ops.evox_ops.rolling(x, "sum", 2).tolist())
"""
    assert run_python("-c", script).strip() == "[2, 2, 3] [nan, 3.0, 6.0]"
