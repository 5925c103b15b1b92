"""Runs each script named on a line of stdin in a process of its own, and prints its exit status.

Forking spares each an import of torch. multiprocessing's fork server would too, but all tests would
have to share its environment and its preloaded modules.
"""

import os
import runpy
import signal
import sys
from pathlib import Path

import torch  # noqa: F401

SECONDS_PER_SCRIPT = 900


def run(script):
    """Runs it in its folder, and leaves what it prints in a .log file beside it."""
    os.chdir(script.parent)
    sys.path[0] = str(script.parent)
    with script.with_suffix(".log").open("w") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    signal.alarm(SECONDS_PER_SCRIPT)
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    for line in sys.stdin:
        if os.fork() == 0:
            run(Path(line.rstrip("\n")))
            sys.exit()
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
