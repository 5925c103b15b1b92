"""Each gene against `model.py`. That pins the streams, for every back end and instruction set."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map_only

import evox_ops
from tests.families.variation import model, streams
from tests.families.variation.table import NAMES, OPERANDS, chancy_call
from tests.support.tensors import FLOATS, LAYOUTS, Maker

for_each_name = pytest.mark.parametrize("name", NAMES)


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        (
            "243f6a88 85a308d3 13198a2e 03707344",
            "a4093822 299f31d0",
            "d16cfe09 94fdcceb 5001e420 24126ea1",
        ),
    ],
)
def test_the_models_philox_gives_random123s_known_answers(counter, key, expected):
    def words(text):
        return [np.uint64(int(word, 16)) for word in text.split()]

    assert streams.philox(words(counter), words(key), rounds=10) == words(expected)


@pytest.mark.quick
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@for_each_name
def test_every_gene_is_the_models(name, dtype, device):
    make = Maker(dtype, device)
    model.check(name, chancy_call(name, make, [3, 67, 19]), device)
    model.check(name, chancy_call(name, make, [2, 5, 3], [[3], [5, 1], [2, 5, 3], []]), device)


@pytest.mark.parametrize("shape", [[2_051, 1], [5, 1_023], [4, 1_025], [2, 3, 2_500]], ids=str)
@for_each_name
def test_genes_on_both_sides_of_a_tiles_end(name, shape, device):
    make = Maker(device=device, layout=LAYOUTS)
    for operand_shapes in ([None], [shape[-1:], [shape[-2], 1]], [shape]):
        model.check(name, chancy_call(name, make, shape, operand_shapes), device)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("other", [*FLOATS, torch.int16], ids=str)
@pytest.mark.parametrize("name", OPERANDS)
def test_other_tensors_may_have_another_dtype(name, dtype, other, device):
    x, *rest = chancy_call(name, Maker(torch.float64, device), [6, 19], [[19], [6, 1], []])
    # The factor takes them off the narrow dtypes' numbers.
    rest = [(0.9 * y).to(other) if y.is_floating_point() else y for y in rest]
    model.check(name, (x.to(dtype), *rest), device)


@pytest.mark.parametrize("seeded_dims", [0, 1, 2])
@for_each_name
def test_each_seed_serves_its_own_sets(name, seeded_dims, device):
    sample = chancy_call(name, Maker(device=device), [2, 3, 5, 7], [[7]])
    seeds = Maker(torch.int64, device)(*[2, 3][:seeded_dims])
    private = getattr(torch.ops.evox_ops, f"_{name}")
    result = private(seeds, *sample, *[True] * (name == "tournament"))
    model.assert_is_modelled(result, name, seeds, sample)


@for_each_name
def test_the_model_tells_another_seed_and_a_small_error(name, device):
    sample = chancy_call(name, Maker(device=device), [6, 19])
    seed = streams.next_seed(device=device)
    result = getattr(evox_ops, name)(*sample)
    with pytest.raises(AssertionError, match="not equal"):
        model.assert_is_modelled(result, name, seed + 1, sample)
    spoiled = tree_map_only(torch.Tensor, lambda x: (x * 0.999).to(x.dtype), result)
    with pytest.raises(AssertionError, match="not equal"):
        model.assert_is_modelled(spoiled, name, seed, sample)
