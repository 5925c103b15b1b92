"""A script takes any mix of numbers and tensors, by position or keyword, and draws as eager."""

import pytest
import torch

import evox_ops
from tests.contracts.test_script import run_as_saved_script, script
from tests.families.variation.table import OPERANDS, every_overload
from tests.support.checks import assert_same_bits
from tests.support.exporting import needs_torchscript
from tests.support.table import BY_NAME
from tests.support.tensors import Maker

pytestmark = needs_torchscript


@pytest.mark.parametrize("package", ["evox_ops", "torch.ops.evox_ops"])
@pytest.mark.parametrize("name", OPERANDS)
def test_every_mix_of_numbers_and_tensors(name, package, device):
    samples = list(every_overload(Maker(device=device), name))
    results = run_as_saved_script(f"{package}.{name}", samples)
    for result, sample in zip(results, samples, strict=True):
        BY_NAME[name].check(result, sample)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    "call",
    [
        "tournament([x, x > 1], count=9)",
        "tournament(keys=x, size=3, count=9, generator=None)",
        "tournament((x[0], x[1]), 9)",
        "simulated_binary(x)",
        "simulated_binary(x, dis_c=x[0])",
        "simulated_binary(x, dis_c=2, pro_c=x[0] / 3)",
        "simulated_binary(x, pro_c=x[:, :1] / 3)",
        "polynomial_mutation(x, 0.1, 2)",
        "polynomial_mutation(x, ub=x[0] + 1, lb=0.7, dis_m=2)",
        "polynomial_mutation(x, 0, 3, pro_m=x[:, :1])",
        "polynomial_mutation(x, -x, 3, dis_m=x[0, 0])",
        "differential_trial(x, x[:, :3].long(), rate=0.3, weight=x[:, :1], lb=0.1, ub=2)",
        "swarm_step(x, -x, x[0], x[1], 0.6, phi_g=2, phi_p=x[:, :1], lb=0.1, ub=x[0] + 1).x",
        "swarm_step(x, -x, x[0], x[1], w=0.6, phi_p=2.1, phi_g=0.8, lb=0, ub=1).velocity",
    ],
)
def test_script_gives_the_eager_calls_bits(call, dtype, device):
    x = torch.rand(6, 20, dtype=dtype, device=device) * 2.5
    torch.manual_seed(1)
    expected = eval(f"evox_ops.{call}", {"evox_ops": evox_ops, "x": x})
    torch.manual_seed(1)
    assert_same_bits(script(call)(x), expected)
