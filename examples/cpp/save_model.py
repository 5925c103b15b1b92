"""Saves a model that uses every family of operators, for `run_model` to run without Python.

python examples/cpp/save_model.py model.pt2    # an AOTInductor package
python examples/cpp/save_model.py model.pt     # TorchScript
"""

import argparse
import math

import torch
from torch import Tensor

import evox_ops


class Selection(torch.nn.Module):
    """Ranks a population by its costs, of shape [population, 3], and draws parents from it."""

    def forward(self, costs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        costs = evox_ops.clamp(costs, 0.0, 1.0)
        ideal = evox_ops.nanmin(costs, dim=0).values
        rank = evox_ops.non_dominate_rank(costs)
        order = evox_ops.lexsort([-evox_ops.crowding_distance(costs), rank])
        # A script calls reduce_window as its registered operator, whose padding is a flat list.
        best_of_last_ten = torch.ops.evox_ops.reduce_window(
            costs, math.inf, "fmin", [10, 1], padding=[9, 0, 0, 0]
        )
        population = costs.shape[0]
        parents = order[evox_ops.randint(0, (population + 1) // 2, [population])]
        return ideal, order, best_of_last_ten, parents


def save(path: str) -> None:
    if path.endswith(".pt2"):
        shapes = {"costs": {0: torch.export.Dim("population", min=1)}}
        program = torch.export.export(Selection(), (torch.rand(16, 3),), dynamic_shapes=shapes)
        torch._inductor.aoti_compile_and_package(program, package_path=path)
    else:
        torch.jit.script(Selection()).save(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Save a model for run_model.")
    parser.add_argument("path", help="ends in .pt2 for AOTInductor, else TorchScript")
    save(parser.parse_args().path)
