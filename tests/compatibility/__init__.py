"""What earlier versions registered and saved. `python -m tests.compatibility` adds to it."""

from pathlib import Path

import torch

import evox_ops  # noqa: F401 (registers the operators)

SNAPSHOT = Path(__file__).with_name("schemas.txt")
SAVED = Path(__file__).with_name("saved")


def registered_schemas():
    return [s for s in torch._C._jit_get_all_schemas() if s.name.startswith("evox_ops::")]


def snapshot_schemas():
    return [torch._C.parse_schema(line) for line in SNAPSHOT.read_text("utf-8").splitlines()]


def missing_from_snapshot():
    return sorted({*map(str, registered_schemas())} - {*map(str, snapshot_schemas())})
