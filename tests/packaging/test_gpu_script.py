"""tools/check_on_gpu.sh, with scripts in place of Python and compute-sanitizer."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.checks import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("timeout"), reason="needs GNU coreutils")

PYTHON = f"""#!{sys.executable} -S
import os, sys, time
command = " ".join(sys.argv[1:])
try:
    if os.environ.get("HANGS", "\\0") in command:
        time.sleep(600)
except KeyboardInterrupt:
    sys.exit("a report")
print(command, os.environ.get("PYTHONPATH"))
sys.exit(os.environ.get("FAILS", "\\0") in command)
"""
# Runs the command that follows its options.
SANITIZER = """#!/bin/sh
echo "$2"
if [ "$2" = "$FINDS" ]; then exit 1; fi
while [ "$1" != timeout ]; do shift; done
exec "$@"
"""
STAGES = {
    "bench": ["registration", "smoke", "benchmark"],
    "suite": ["eager", "inductor", "huge", "slow"],
    "sanitize": ["memcheck", "racecheck", "synccheck", "memcheck-huge"],
}


@pytest.fixture
def run(tmp_path):
    """Returns the exit status, and the first word of each stage's verdict."""
    for name, text in {"python": PYTHON, "compute-sanitizer": SANITIZER}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"

    def run_command(command, **settings):
        status = subprocess.run(
            [ROOT / "tools/check_on_gpu.sh", command, "results"],
            cwd=tmp_path,
            env={"PATH": path, "PYTHON": "python", **settings},
            check=False,
        ).returncode
        lines = (tmp_path / "results/summary.txt").read_text().splitlines()
        return status, {line.partition(":")[0]: line.split()[1] for line in lines}

    return run_command


def passing(command):
    return dict.fromkeys(["build", *STAGES[command]], "passed")


@pytest.mark.parametrize("command", STAGES)
def test_each_command_builds_and_leaves_a_log_for_each_stage(command, run, tmp_path):
    assert run(command) == (0, passing(command))
    assert {log.stem for log in tmp_path.glob("results/*.log")} == set(passing(command))


def test_wheels_are_installed_for_the_later_stages(run, tmp_path):
    (tmp_path / "folder").mkdir()
    (wheel := tmp_path / "folder/any.whl").touch()
    assert run("suite", WHEELS="folder") == (0, passing("suite") | {"wheels": "passed"})
    assert f"--target build/wheels {wheel}" in (tmp_path / "results/wheels.log").read_text()
    assert str(ROOT / "build/wheels") in (tmp_path / "results/eager.log").read_text()
    assert run("suite", WHEELS="folder", FAILS="pip") == (
        1,
        {"wheels": "failed", "build": "passed"},
    )


def test_benchmark_can_keep_to_some_rows(run, tmp_path):
    assert run("bench", ROWS="rolling std")[0] == 0
    assert "benchmark.json rolling std" in (tmp_path / "results/benchmark.log").read_text()


def test_later_stages_follow_a_failure(run):
    assert run("bench", FAILS="quick") == (1, passing("bench") | {"smoke": "failed"})


def test_one_tools_finding_fails_the_command(run):
    failed = {"racecheck": "failed"}
    assert run("sanitize", FINDS="racecheck") == (1, passing("sanitize") | failed)


def test_nothing_follows_a_failed_build_or_a_missing_gpu(run):
    assert run("suite", FAILS="setup.py") == (1, {"build": "failed"})
    assert run("suite", FAILS="device='cuda'") == (1, {})


@pytest.mark.parametrize(
    ("command", "arguments", "stage"),
    [("suite", "not inductor", "eager"), ("sanitize", "test_random", "racecheck")],
)
def test_stage_that_runs_out_of_time_leaves_its_report(command, arguments, stage, run, tmp_path):
    status, verdicts = run(command, HANGS=arguments, LIMIT="12")
    assert (status, verdicts[stage], verdicts[STAGES[command][-1]]) == (1, "interrupted", "passed")
    assert "a report" in (tmp_path / f"results/{stage}.log").read_text()
