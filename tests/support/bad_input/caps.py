"""Runs calls in a child process, so that one which crashes, hangs or hoards memory can be named."""

import contextlib
import multiprocessing
import os
import re
import resource
import signal
from pathlib import Path

import torch

CPU_SECONDS_PER_CALL = 10
SPARE_BYTES = 256 << 20


def _cap_memory():
    # AddressSanitizer needs far more for itself. `make sanitize` caps each allocation instead.
    if "libasan" not in os.environ.get("LD_PRELOAD", ""):
        in_use = re.search(r"VmData:\s*(\d+) kB", Path("/proc/self/status").read_text())
        limit = 1024 * int(in_use[1]) + SPARE_BYTES
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def _serve(pipe, make_call, numbers):
    torch.set_num_threads(1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _cap_memory()
    for number in numbers:
        # The signal kills the process. It counts CPU time, so a busy machine cannot set it off.
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_PER_CALL)
        description, call = make_call(number)
        pipe.send(description)
        try:
            pipe.send((True, call()))
        except Exception as error:
            pipe.send((False, f"{type(error).__name__}: {str(error)[:600]}"))


def run_capped(make_call, count, max_faults=5):
    """Returns what the calls returned, and a description of each that raised or killed the child.

    `make_call(number)`, which must pickle, returns a description and a function to call.
    """
    # Children are forked from a server that has imported these, but started no thread.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch._dynamo", "tests.support.bad_input.verdict"])
    results, faults = [], []
    while (first := len(results) + len(faults)) < count and len(faults) < max_faults:
        ours, theirs = context.Pipe(duplex=False)
        child = context.Process(target=_serve, args=(theirs, make_call, range(first, count)))
        child.start()
        theirs.close()
        with ours, contextlib.suppress(EOFError):
            while True:
                description = f"making call {len(results) + len(faults)}"
                description = ours.recv()
                has_returned, outcome = ours.recv()
                if has_returned:
                    results.append(outcome)
                else:
                    faults.append(f"{description}\n  {outcome}")
        child.join()
        if child.exitcode == -signal.SIGPROF:
            faults.append(f"{description}\n  took over {CPU_SECONDS_PER_CALL} s of CPU time")
        elif child.exitcode != 0:
            faults.append(f"{description}\n  ended the process with status {child.exitcode}")
    return results, faults[:max_faults]
