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
from ._ops.pareto import crowding_distance, non_dominate_rank
from ._ops.random import randint
from ._ops.reduce import ReduceFunction, ValuesAndIndices, nanmax, nanmin, reduce
from ._ops.search import DistancesAndIndices, dominance_sum, nearest
from ._ops.sort import lexsort
from ._ops.translations import onnx_translations
from ._ops.window import padtype_to_pads, reduce_window
from ._ops.window.statistics import rolling
from ._runtime import entries as _entries
from ._runtime import released_names as _released_names
from ._runtime.library import BuildInfo, build_info, library_path

__all__ = [
    "BuildInfo",
    "DistancesAndIndices",
    "EvoxPatch",
    "ReduceFunction",
    "ValuesAndIndices",
    "build_info",
    "clamp",
    "clamp_float",
    "clamp_int",
    "clip",
    "compat",
    "crowding_distance",
    "dominance_sum",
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
    "randint",
    "reduce",
    "reduce_window",
    "rolling",
    "switch",
]

__version__ = build_info()["version"]

_entries.serve_torch_ops(__all__)
_released_names.publish(__name__)
_inductor.register_once_loaded()
