"""Rewrites of Inductor's joint graph, made before it is cut into a forward and a backward one.

No exported program or other back end sees them. A graph is right without them, only slower.
"""

import logging
from types import ModuleType

from .._runtime.after_import import after_import


def _register(joint_graph: ModuleType) -> None:
    try:
        from . import patterns

        patterns.register(joint_graph.patterns)
    except Exception:  # It is all private to torch, and must not break torch's own import.
        logging.getLogger(__name__).warning(
            "evox_ops cannot extend this torch's Inductor, so compiled code may be slower",
            exc_info=True,
        )


def register_once_loaded() -> None:
    after_import("torch._inductor.fx_passes.joint_graph", _register)
