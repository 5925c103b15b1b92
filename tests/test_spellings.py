"""NumPy's scalars and arrays stand for Python's numbers and lists."""

import numpy as np
import pytest
import torch

import evox_ops


def test_numpy_numbers():
    x = torch.tensor([-1, 0, 2])
    assert evox_ops.clamp(x, np.int8(0), np.True_).tolist() == [0, 0, 1]
    assert evox_ops.maximum(x, np.float32(0.5)).tolist() == [0.5, 0.5, 2]
    assert evox_ops.switch(x, [np.complex64(1j), 2]).tolist() == [1j, 1j, 2]
    assert evox_ops.reduce_window(x, np.array(10), "add", (2,)).tolist() == [9, 12]


def test_numpy_sequences():
    x = torch.ones(2, 3)
    assert evox_ops.reduce(x, "sum", np.array([0, 1])) == 6
    assert evox_ops.randint(0, 5, np.array([2, 3])).shape == (2, 3)
    pads = np.array([[0, 0], [1, 0]])
    sums = evox_ops.reduce_window(x, 0, "add", np.array([2, 2]), padding=pads)
    assert sums.tolist() == [[2, 4, 4]]


def test_refusal_tells_numpys_types_from_pythons():
    with pytest.raises(TypeError, match=r"keepdim has type numpy\.bool_?, expected a bool"):
        evox_ops.nanmin(torch.ones(2), 0, np.True_)
    with pytest.raises(TypeError, match=r"lb has type numpy\.ndarray, expected a tensor"):
        evox_ops.clamp(torch.ones(2), np.zeros(2), 1)
