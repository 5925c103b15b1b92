"""examples/cpp, built with CMake against the installed torch, runs models with no Python."""

import os
import re
import subprocess
from math import inf
from pathlib import Path

import pytest
import torch

import evox_ops
from examples.cpp import save_model
from tests.families.elementwise.reference import clamp
from tests.families.pareto.reference import crowding_distance, non_dominate_rank
from tests.families.reduce.reference import nanmin
from tests.families.sort.reference import lexsort
from tests.families.window.reference import reduce_window
from tests.support.checks import ROOT, Match, assert_matches
from tests.support.exporting import needs_torchscript
from tests.support.tensors import Maker, ordinary, special


def run(*command, **environment):
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=False
    )


NOTHING_BUT_TORCH = """
cmake_minimum_required(VERSION 3.18)
project(probe LANGUAGES CXX)
find_package(Torch REQUIRED)
"""


def configure(source, build):
    torch_package = f"-DCMAKE_PREFIX_PATH={torch.utils.cmake_prefix_path}"
    return run("cmake", "-S", source, "-B", build, torch_package)


def torch_lacks_its_toolkit(folder):
    """Asks a project with none of our code, so that no fault of ours can pass for this one."""
    (folder / "CMakeLists.txt").write_text(NOTHING_BUT_TORCH)
    result = configure(folder, folder / "build")
    return result.returncode != 0 and "CUDA" in result.stderr


@pytest.fixture(scope="module")
def run_model(tmp_path_factory):
    """The path of the built program."""
    build = tmp_path_factory.mktemp("build")
    result = configure(ROOT / "examples/cpp", build)
    if result.returncode == 0:
        result = run("cmake", "--build", build)
    elif torch.version.cuda and torch_lacks_its_toolkit(tmp_path_factory.mktemp("probe")):
        pytest.skip(f"this torch's CMake package needs a whole CUDA {torch.version.cuda} toolkit")
    assert result.returncode == 0, result.stdout + result.stderr
    return build / "run_model"


def check_selection(costs, ideal, order, best_of_last_ten, parents):
    costs = clamp(costs, 0.0, 1.0)
    keys = [-crowding_distance(costs), non_dominate_rank(costs)]
    expected = (
        nanmin(costs, 0)[0],
        lexsort(keys),
        reduce_window(costs, inf, "fmin", [10, 1], padding=[(9, 0), (0, 0)]),
    )
    assert_matches((ideal, order, best_of_last_ten), expected, Match.UP_TO_ZERO_SIGN)
    better_half, drawn = set(order[: (len(costs) + 1) // 2].tolist()), set(parents.tolist())
    assert parents.shape == order.shape
    assert drawn <= better_half
    # Two draws per candidate reach about 86% of them.
    assert len(drawn) > len(better_half) / 2


@pytest.mark.parametrize(
    "file",
    [
        pytest.param("model.pt", marks=needs_torchscript),
        pytest.param("model.pt2", marks=pytest.mark.inductor),
    ],
)
def test_model_runs_with_and_without_python(file, run_model, tmp_path):
    model, input, outputs = (tmp_path / name for name in (file, "input.pt", "outputs.pt"))
    save_model.save(str(model))
    load = torch._inductor.aoti_load_package if model.suffix == ".pt2" else torch.jit.load
    in_python = load(str(model))
    for population, values in [(1, ordinary), (67, special), (301, ordinary)]:
        costs = Maker(values=values)(population, 3)
        check_selection(costs, *in_python(costs))
        torch.save(costs, input)
        # The dynamic loader then names each library that it maps, at the start or later.
        result = run(run_model, evox_ops.library_path(), model, input, outputs, LD_DEBUG="files")
        assert result.returncode == 0, result.stderr
        check_selection(costs, *torch.load(outputs))
        libraries = {Path(path).name for path in re.findall(r"\bfile=(\S+)", result.stderr)}
        assert {"libtorch_cpu.so", Path(evox_ops.library_path()).name} <= libraries
        assert not [name for name in libraries if "python" in name]


@needs_torchscript
def test_an_operators_error_reaches_the_program(run_model, tmp_path):
    model, input, outputs = (tmp_path / name for name in ("model.pt", "input.pt", "outputs.pt"))
    save_model.save(str(model))
    torch.save(torch.zeros(0, 3), input)
    result = run(run_model, evox_ops.library_path(), model, input, outputs)
    assert result.returncode == 1
    assert "evox_ops.nanmin: dim 0 of input_tensor has size 0" in result.stderr
