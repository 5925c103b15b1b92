"""Adds to the snapshot of schemas, and to the saved models. What is there is never rewritten."""

import argparse
import inspect

import torch

from tests.compatibility import SAVED, SNAPSHOT, missing_from_snapshot, model


def add_schemas():
    missing = missing_from_snapshot()
    with SNAPSHOT.open("a", encoding="utf-8") as snapshot:
        snapshot.writelines(f"{schema}\n" for schema in missing)
    print(f"Added {len(missing)} schemas.")


def add_models(folder):
    class Module(torch.nn.Module):
        def forward(self, x, labels):
            return model.calls(x, labels)

    # Both routes would otherwise record the paths of the source files.
    script = torch.jit.CompilationUnit(inspect.getsource(model.calls)).calls
    program = torch.export.export(Module(), model.INPUTS)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    answers = model.answers(*model.INPUTS)

    folder.mkdir(parents=True)
    torch.jit.save(script, str(folder / "script.pt"))
    torch.export.save(program, folder / "program.pt2")
    torch.save({"inputs": model.INPUTS, "answers": answers}, folder / "answers.pt")
    print(f"Saved {folder}.")


parser = argparse.ArgumentParser(prog="python -m tests.compatibility", description=__doc__)
parser.add_argument(
    "--models",
    metavar="NAME",
    help="also save model.py in saved/NAME. Use the oldest supported torch: all must load it",
)
name = parser.parse_args().models
if name and (SAVED / name).exists():
    parser.error(f"saved/{name} exists, and must stay as it is")
add_schemas()
if name:
    add_models(SAVED / name)
