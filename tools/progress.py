"""Runs ninja with one line of progress for all its runs. A command shows only if it fails."""

import os
import re
import subprocess
import sys
import threading
from pathlib import Path


class Progress:
    def __init__(self) -> None:
        self._counts: dict[str | Path, tuple[int, int]] = {}
        self._tenths_shown = 0
        self._lock = threading.Lock()

    def run_ninja(self, folder: str | Path) -> None:
        jobs = ["-j", os.environ["MAX_JOBS"]] if os.environ.get("MAX_JOBS", "").isdigit() else []
        with subprocess.Popen(
            ["ninja", *jobs],
            cwd=folder,
            env=os.environ | {"NINJA_STATUS": "[%f/%t] "},
            stdout=subprocess.PIPE,
            text=True,
            errors="replace",
        ) as ninja:
            for line in ninja.stdout or ():
                if status := re.match(r"\[(\d+)/(\d+)\] ", line):
                    self._show(folder, int(status[1]), int(status[2]))
                elif line != "ninja: no work to do.\n":
                    print(line, end="", file=sys.stderr)
        if ninja.returncode != 0:
            raise RuntimeError("evox_ops did not compile; the command and its errors are above")

    def _show(self, folder: str | Path, finished: int, of: int) -> None:
        with self._lock:
            self._counts[folder] = finished, of
            done, total = map(sum, zip(*self._counts.values(), strict=True))
            text = f"evox_ops: compiled {done} of {total} files"
            if sys.stdout.isatty():
                print(text, end="\n" if done == total else "\r", flush=True)
            elif done * 10 // total != self._tenths_shown:
                print(text, flush=True)
            self._tenths_shown = done * 10 // total
