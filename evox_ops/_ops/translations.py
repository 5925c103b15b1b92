"""onnx_translations."""

import importlib
import importlib.util
import pkgutil
from collections.abc import Callable
from typing import Any

from .. import _ops


def onnx_translations() -> dict[Callable[..., Any], Callable[..., Any]]:
    """The `custom_translation_table` for `torch.onnx.export`.

    With it, `reduce`, `nanmin`, `nanmax`, `lexsort`, `rolling` and wide windows can be exported.

    >>> norm, x = torch.fx.symbolic_trace(lambda x: reduce(x, "l2")), (torch.ones(3),)
    >>> _ = torch.onnx.export(norm, x, custom_translation_table=onnx_translations(), verbose=False)
    """
    from .._transforms.onnx import ATEN_TRANSLATIONS

    table = dict(ATEN_TRANSLATIONS)
    # Found and not listed, so that a new family's `onnx.py` is all that it needs.
    for family in pkgutil.iter_modules(_ops.__path__, f"{_ops.__name__}."):
        if family.ispkg and importlib.util.find_spec(name := f"{family.name}.onnx"):
            table |= importlib.import_module(name).TRANSLATIONS
    return table
