"""Exact, fast PyTorch operators for evolutionary computation, reductions and windows."""

from . import _inductor, compat
from ._evox.patch import EvoxPatch, patch_evox
from ._ops.elementwise import (
    clamp,
    clamp_float,
    clamp_int,
    clip,
    maximum,
    maximum_float,
    maximum_int,
    minimum,
    minimum_float,
    minimum_int,
    switch,
)
from ._ops.ewm import ewm
from ._ops.pair import rolling_pair
from ._ops.pareto import crowding_distance, non_dominate_rank
from ._ops.random import randint
from ._ops.reduce import ReduceFunction, ValuesAndIndices, nanmax, nanmin, reduce
from ._ops.rolling import rolling
from ._ops.search import DistancesAndIndices, dominance_sum, nearest
from ._ops.sort import lexsort, rank
from ._ops.translations import onnx_translations
from ._ops.variation import (
    differential_trial,
    polynomial_mutation,
    simulated_binary,
    swarm_step,
    tournament,
)
from ._ops.variation.scripted import XAndVelocity
from ._ops.window import padtype_to_pads, reduce_window
from ._runtime import entries as _entries
from ._runtime import released_names as _released_names
from ._runtime.library import BuildInfo, build_info, library_path

__all__ = [
    "BuildInfo",
    "DistancesAndIndices",
    "EvoxPatch",
    "ReduceFunction",
    "ValuesAndIndices",
    "XAndVelocity",
    "build_info",
    "clamp",
    "clamp_float",
    "clamp_int",
    "clip",
    "compat",
    "crowding_distance",
    "differential_trial",
    "dominance_sum",
    "ewm",
    "lexsort",
    "library_path",
    "maximum",
    "maximum_float",
    "maximum_int",
    "minimum",
    "minimum_float",
    "minimum_int",
    "nanmax",
    "nanmin",
    "nearest",
    "non_dominate_rank",
    "onnx_translations",
    "padtype_to_pads",
    "patch_evox",
    "polynomial_mutation",
    "randint",
    "rank",
    "reduce",
    "reduce_window",
    "rolling",
    "rolling_pair",
    "simulated_binary",
    "swarm_step",
    "switch",
    "tournament",
]

__version__ = build_info()["version"]

_entries.serve_torch_ops(__all__)
_released_names.publish(__name__)
_inductor.register_once_loaded()
