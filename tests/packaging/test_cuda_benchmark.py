"""The benchmark's rows for a GPU, with the CPU standing in."""

import json
import sys

import pytest

from benchmarks import __main__ as command_line
from benchmarks import machine
from benchmarks.cuda import cuda_rows
from benchmarks.measure import measure


@pytest.mark.slow
@pytest.mark.parametrize("row", list(cuda_rows("cpu")), ids=lambda row: row.name)
def test_row_runs_and_agrees_with_its_peers(row, set_num_threads):
    result = measure(row, threads=1, budget=1e-6)
    assert not result.failed, result


def test_rows_differ_in_name():
    names = [row.name for row in cuda_rows("cuda")]
    assert len(set(names)) == len(names)


def test_interrupted_run_keeps_the_rows_that_it_finished(monkeypatch, tmp_path, set_num_threads):
    def measure_until_interrupted(row, *options):
        if row.name.startswith("switch"):
            raise KeyboardInterrupt
        return measure(row, *options)

    file = tmp_path / "run.json"
    options = ["--cuda", "--stand-in", "--seconds", "1e-6", "--json", str(file)]
    monkeypatch.setattr(
        sys, "argv", ["benchmarks", *options, "clamp 100x12", "maximum 100x12", "switch 100x12"]
    )
    monkeypatch.setattr(machine, "prepare", lambda *_: None)  # It changes the whole process.
    monkeypatch.setattr(command_line, "measure", measure_until_interrupted)
    assert command_line.main() == 1
    results = json.loads(file.read_text())["results"]
    assert [result["error"] for result in results] == [None, None, "interrupted"]
