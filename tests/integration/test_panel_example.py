"""examples/panel_features.py learns through its features, none of which looks ahead."""

import re

import pytest
import torch

from examples.panel_features import FEATURES
from tests.support.checks import run_python
from tests.support.tensors import Maker, gappy

pytest.importorskip("matplotlib")


def test_training_finds_the_better_sensor(tmp_path):
    plot = tmp_path / "features.png"
    printed = run_python("examples/panel_features.py", "--epochs=30", f"--plot={plot}")
    (_, share), (before, after) = (map(float, m) for m in re.findall(r"(\S+) -> (\S+)", printed))
    assert printed.startswith("20 features")
    assert share > 0.7
    assert after < 0.6 * before
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_no_feature_depends_on_a_later_step():
    x, other = Maker(torch.float64, values=gappy(0.1))(2, 90, 5)
    for feature in FEATURES:
        whole, start = feature(x, other), feature(x[:70], other[:70])
        torch.testing.assert_close(whole[:70], start, equal_nan=True)
