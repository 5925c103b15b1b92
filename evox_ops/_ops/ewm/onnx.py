"""ewm has no ONNX translation, and says so by name."""

from typing import NoReturn

from ..._runtime.library import ops
from ..._transforms.onnx import Translations, Value


def _refuse(
    input: Value, function: str, alpha: float, dim: int, min_count: int, dtype: int
) -> NoReturn:
    raise ValueError(f"evox_ops.ewm: neither {function!r} nor another function exports to ONNX")


TRANSLATIONS: Translations = {ops._ewm.default: _refuse}
