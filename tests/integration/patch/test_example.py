"""The program behind `make demo-evox`."""

import importlib
import re
import sys

import pytest

from tests.support.checks import ROOT, run_python

pytest.importorskip("evox")
pytest.importorskip("matplotlib")


@pytest.fixture
def demo(monkeypatch, capsys, tmp_path):
    """Runs it in this process and in an empty folder, and returns what it prints."""
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.chdir(tmp_path)

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["demo", *arguments.split()])
        importlib.import_module("evox_run").main()
        return capsys.readouterr()

    return run


def test_nsga2_finds_the_front_both_ways(tmp_path):
    plot = tmp_path / "front.png"
    printed = run_python("examples/evox_run.py", "--population=100", f"--plot={plot}")
    patched, unpatched = map(float, re.findall(r"IGD (\S+)", printed))
    assert max(patched, unpatched) < 0.1
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("algorithm", ["DE", "SHADE"])
def test_one_objective_is_minimised_both_ways(demo, algorithm, tmp_path):
    printed = demo(f"--algorithm {algorithm} --population 50 --variables 4").out
    assert "50 points of 4 variables" in printed
    patched, unpatched = map(float, re.findall(r"best cost (\S+)", printed))
    assert max(patched, unpatched) < 0.5
    assert (tmp_path / f"{algorithm.lower()}.png").exists()


def test_unpatched_run_is_skipped_if_it_cannot_fit(demo, tmp_path):
    printed = demo("--algorithm RVEA --population 200000 --objectives 2 --generations 1")
    assert re.search(r"unpatched +skipped, .* GB", printed.out)
    assert "generation 1 of 1" in printed.err
    assert (tmp_path / "rvea.png").exists()


def test_unpatched_run_stops_when_patience_is_up(demo):
    printed = demo("--algorithm RVEAa --population 40 --objectives 5 --patience 1e-9").out
    assert re.findall(r"generation (\d+) after", printed) == ["100", "1"]


def test_a_run_with_no_survivor_is_plotted(demo):
    """EvoX's own RVEAa vacates the first half of its places, here the only ones filled."""
    printed = demo("--algorithm RVEAa --population 2 --objectives 2 --generations 2").out
    assert re.findall(r"(\w+) .*IGD inf", printed) == ["unpatched"]


@pytest.mark.parametrize(
    "argument",
    [
        "--objectives 1",
        "--objectives 2 --algorithm DE",
        "--variables 2",
        "--population 2",
        "--plot absent/x.png",
        "--plot x.txt",
    ],
)
def test_bad_argument_is_refused_before_the_run(demo, argument, capsys):
    with pytest.raises(SystemExit):
        demo(argument)
    assert f"error: {argument.split()[0]}" in capsys.readouterr().err
