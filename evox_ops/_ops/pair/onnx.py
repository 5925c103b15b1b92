"""`_rolling_pair` has no ONNX graph, and says so in the caller's terms."""

from typing import NoReturn

from ..._runtime.library import ops
from ..._transforms.onnx import Translations, Value


def _rolling_pair(x: Value, y: Value, function: str, *options: object) -> NoReturn:
    raise NotImplementedError(
        f"evox_ops.rolling_pair: function is {function!r}, which has no ONNX translation"
    )


TRANSLATIONS: Translations = {ops._rolling_pair.default: _rolling_pair}
