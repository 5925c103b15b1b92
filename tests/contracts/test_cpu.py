"""The CPU back end gives one answer on every instruction set and thread count."""

import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

import evox_ops
from tests.support.checks import ROOT, as_function_of, assert_same_bits, run_python, tensors_in
from tests.support.table import OPERATORS, for_each_operator
from tests.support.tensors import Maker, ordinary, sparse

# ATEN_CPU_CAPABILITY's name for each instruction set, from the oldest on.
CAPABILITIES = {"baseline": "default", "avx2": "avx2", "avx512": "avx512"}
PRINT_INSTRUCTION_SET_AND_DRAWS = """
import torch, evox_ops
torch.manual_seed(0)
print(evox_ops.build_info()["instruction_set"], evox_ops.randint(0, 2**40, (1001,)).sum().item())
"""


def other_instruction_set(name):
    """The environment that selects `name`. The one in use needs no second process."""
    in_use = evox_ops.build_info()["instruction_set"]
    if name == in_use:
        pytest.skip(f"the rest of the suite runs on {name}")
    if list(CAPABILITIES).index(name) > list(CAPABILITIES).index(in_use):
        pytest.skip(f"{name} is not available")
    return {"ATEN_CPU_CAPABILITY": CAPABILITIES[name]}


@pytest.mark.quick
def test_instruction_set_in_use_is_torchs():
    names = {"AVX2": "avx2", "AVX512": "avx512"}
    expected = names.get(torch.backends.cpu.get_cpu_capability(), "baseline")
    assert evox_ops.build_info()["instruction_set"] == expected


@pytest.mark.quick
@pytest.mark.parametrize("name", CAPABILITIES)
def test_environment_selects_the_instruction_set_but_not_the_random_stream(name):
    printed = run_python("-c", PRINT_INSTRUCTION_SET_AND_DRAWS, **other_instruction_set(name))
    assert printed.split() == [name, str(evox_ops.randint(0, 2**40, (1001,)).sum().item())]


REPRESENTATIVES = " or ".join(f"{op}-" for op in OPERATORS if op.is_representative)


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(f"float32 or uint8 or {REPRESENTATIVES}", id="every_row_and_every_dtype"),
        pytest.param("test_", id="every_row_in_every_dtype", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("name", CAPABILITIES)
def test_values_on_other_instruction_sets(name, rows):
    # An alias has no loops of its own, and the wide unsigned dtypes need only the small samples.
    aliases = " or ".join(op.name for op in OPERATORS if op.is_alias)
    large = "large_samples and (special or float32) and not (uint16 or uint32 or uint64)"
    selection = f"({rows}) and (kind_of_values or {large}) and not ({aliases})"
    arguments = ["-m", "pytest", "-q", "-m", "not cuda", "-k", selection]
    report = run_python(*arguments, "tests/contracts/test_values.py", **other_instruction_set(name))
    assert re.search(r"\d+ passed", report)


@pytest.mark.parametrize("name", CAPABILITIES)
def test_variation_on_other_instruction_sets(name):
    """The table's samples leave nothing to chance, and so miss most of these loops."""
    files = [f"tests/families/variation/test_{subject}.py" for subject in ("bits", "bounds")]
    arguments = ["-m", "pytest", "-q", "-m", "not cuda", *files]
    assert re.search(r"\d+ passed", run_python(*arguments, **other_instruction_set(name)))


@for_each_operator(lambda op: not op.is_alias)
def test_same_bits_for_every_thread_count(op, set_num_threads):
    for values in (ordinary, sparse):
        for sample in op.samples.large(Maker(op.default_dtype, values=values)):
            set_num_threads(1)
            expected = op.function(*sample)
            for threads in (2, 3):
                set_num_threads(threads)
                assert_same_bits(op.function(*sample), expected, sample)


@for_each_operator(lambda op: op.differentiable and not op.is_alias)
def test_same_gradient_for_every_thread_count(op, set_num_threads):
    def gradients(sample, threads):
        set_num_threads(threads)
        call, inputs = as_function_of(op.function, sample, torch.is_floating_point)
        inputs = [x.detach().requires_grad_() for x in inputs]
        output = tensors_in(call(*inputs))[0]
        return torch.autograd.grad(output, inputs, Maker()(*output.shape), materialize_grads=True)

    for sample in op.samples.large(Maker()):
        assert_same_bits(gradients(sample, 3), gradients(sample, 1), sample)


@pytest.mark.quick
@pytest.mark.skipif(platform.system() != "Linux", reason="reads /proc")
def test_kernels_share_torchs_openmp_runtime():
    assert evox_ops.build_info()["openmp"] == torch.backends.openmp.is_available()
    mapped = Path("/proc/self/maps").read_text()
    runtimes = set(re.findall(r"\S*/lib(?:gomp|omp|iomp5)[-.]\S*", mapped))
    assert len(runtimes) == torch.backends.openmp.is_available(), runtimes


@pytest.mark.parametrize("instruction_set", ["kAvx2", "kAvx512"])
def test_wider_code_shares_no_symbol_with_the_baseline(instruction_set):
    """The linker keeps one copy of a shared symbol, which an older processor might then run."""
    if platform.machine() != "x86_64" or not (ROOT / "build").is_dir():
        pytest.skip("needs a checkout that was built for x86-64")
    folder = ROOT / "build/kernels" / instruction_set
    objects = list(folder.rglob("*.o"))
    assert objects, f"the build left no object files in {folder}"
    command = ["nm", "--defined-only", "--extern-only", "--demangle", *objects]
    functions = re.findall(r" [TW] (.*)", subprocess.check_output(command, text=True))
    assert functions
    assert [name for name in functions if "<(evox_ops::cpu::Isa)" not in name] == []


PROBE = """
#include "cpu/base/processor.h"
int main() { return 10 + static_cast<int>(evox_ops::cpu::best_supported_isa()); }
"""


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user"
)
def test_processor_that_lacks_any_extension_of_the_avx2_build_gets_the_baseline(tmp_path):
    probe = tmp_path / "probe"
    compiler = ["c++", "-std=c++20", "-x", "c++", "-", "-I", ROOT / "csrc", "-o", probe]
    subprocess.run(compiler, input=PROBE, text=True, check=True)

    def instruction_set(processor):
        status = subprocess.run(["qemu-x86_64", "-cpu", processor, probe], check=False).returncode
        return list(CAPABILITIES)[status - 10]

    assert instruction_set("Haswell") == "avx2"
    for extension in ["avx2", "fma", "f16c", "bmi2"]:
        # glibc takes BMI2 for granted where there is BMI1.
        also = ",-bmi1" if extension == "bmi2" else ""
        assert instruction_set(f"Haswell,-{extension}{also}") == "baseline", extension


def test_processor_is_asked_for_every_extension_that_the_build_uses():
    extensions = set(re.findall(r'"-m(\w+)"', (ROOT / "tools/kernels.py").read_text()))
    asked = re.findall(
        r'(?:supports\("|& bit_)(\w+)', (ROOT / "csrc/cpu/base/processor.h").read_text()
    )
    assert {name.lower() for name in asked} == extensions != set()
