"""Every public function's docstring has an example, and the example prints what it says."""

import doctest
import inspect
import re

import pytest
import torch

import evox_ops

PUBLIC = {
    name: getattr(module, name) for module in (evox_ops, evox_ops.compat) for name in module.__all__
}
NEEDS = {"onnx_translations": "onnxscript", "patch_evox": "evox"}


@pytest.mark.parametrize("name", [name for name in PUBLIC if inspect.isfunction(PUBLIC[name])])
def test_example_runs(name):
    scope = {"torch": torch, "evox_ops": evox_ops, **PUBLIC}
    test = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, scope, name, None, 0)
    assert any(re.search(rf"\b{name}\(", example.source) for example in test.examples)
    if name in NEEDS:
        pytest.importorskip(NEEDS[name])
    report = []
    results = doctest.DocTestRunner(verbose=False).run(test, out=report.append)
    assert not results.failed, "".join(report)
