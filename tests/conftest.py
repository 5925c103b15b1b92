import importlib
import re
from pathlib import Path

import pytest
import torch

from evox_ops._evox.patch.shared_operators import keep_shared_operators_alive

# Tests import EvoX and EvoMO themselves, before any patch.
keep_shared_operators_alive()

pytest.register_assert_rewrite(
    "tests.support.checks", "tests.support.graphs", "tests.support.known_answers"
)

MARKERS = {
    "quick": "a short selection that touches every subsystem",
    "inductor": "runs Inductor, which needs a compiler",
    "cuda": "needs a GPU, and is skipped without one",
    "kernels": "exercises the kernels through eager calls, and suits a sanitizer build",
    "cpu_kernels": "does not hold for the CUDA kernels' host run, or takes too long there",
    "cuda_plans": "has inputs on both sides of a choice that a CUDA launch plan makes",
    "slow": "takes minutes or 10 GB, and runs only with -m slow",
}
# A test that asks for one of these spends its time in a compiler.
COMPILER_FIXTURES = {"compiled", "jax_reference"}


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    # A misspelt marker would silently change a selection.
    config.addinivalue_line("filterwarnings", "error::pytest.PytestUnknownMarkWarning")
    known = {re.match(r"\w+", line)[0] for line in config.getini("markers")} | {"and", "or", "not"}
    if unknown := set(re.findall(r"\w+", config.getoption("markexpr"))) - known:
        raise pytest.UsageError(f"-m names unknown markers: {', '.join(sorted(unknown))}")


def pytest_itemcollected(item):
    is_of_a_family = item.path.is_relative_to(Path(__file__).with_name("families"))
    compiles = COMPILER_FIXTURES & set(item.fixturenames) or item.get_closest_marker("inductor")
    if is_of_a_family and not compiles:
        item.add_marker(pytest.mark.kernels)


def pytest_collection_modifyitems(config, items):
    if "slow" not in config.getoption("markexpr"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def lazy_device():
    """A device for which no build has kernels."""
    importlib.import_module("torch._lazy.ts_backend").init()
    return "lazy"


@pytest.fixture(scope="session", autouse=True)
def first_calls_on_one_thread():
    """MKL can lose half the digits when threads share a first call: pytorch/pytorch#188792."""
    for dtype in (torch.float32, torch.float64):
        torch.ones(1, dtype=dtype).exp().log().sqrt().sin().cos().tanh()


@pytest.fixture(autouse=True)
def seed_default_generator():
    torch.manual_seed(0)


@pytest.fixture
def compiled():
    """`torch.compile` with empty caches and no graph breaks, by default without Inductor."""
    torch.compiler.reset()

    def compile_whole(function, backend="aot_eager", dynamic=False):
        return torch.compile(function, backend=backend, dynamic=dynamic, fullgraph=True)

    return compile_whole


@pytest.fixture
def set_num_threads():
    previous = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(previous)


@pytest.fixture
def default_float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)
