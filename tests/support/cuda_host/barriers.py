"""`make test-cuda-barriers`: takes out each barrier in turn, and expects the tests to fail."""

import os
import sys

import pytest

from tests.support.checks import ROOT
from tests.support.cuda_host import model

SOURCES = ROOT / "csrc/cuda"


def barriers():
    for path in sorted(SOURCES.rglob("*.*")):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if "block.sync()" in line:
                yield path.relative_to(SOURCES), number


def all_pass(path=None, line=0):
    """In a child process, since a race ends it. A barrier of `block` may serve any family."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    model.ignore_barrier(str(path), line)
    for stream in (sys.stdout, sys.stderr):
        if path is not None:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    family = "" if path is None or path.parts[0] == "block" else path.parts[0]
    files = map(str, sorted(ROOT.glob(f"tests/families/{family or '*'}/test_cuda_plans.py")))
    os._exit(pytest.main(["-qx", "--capture=sys", "-m", "quick and not cuda", *files]))


def main():
    if not all_pass():
        return "the tests fail with every barrier in place"
    unnoticed = 0
    for path, line in barriers():
        passes = all_pass(path, line)
        print(f"{path}:{line}: {'NOT noticed' if passes else 'noticed'}", flush=True)
        unnoticed += passes
    return f"the tests pass without {unnoticed} of the barriers" if unnoticed else 0


if __name__ == "__main__":
    sys.exit(main())
