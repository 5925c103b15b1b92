"""Reads back what `report.write_json` wrote."""

import json
from pathlib import Path
from typing import Any

from .measure import Comparison, Result


def read_json(path: Path) -> tuple[dict[str, Any], list[Result]]:
    """The machine and the results. Raises `OSError` or `ValueError` if the file holds none."""
    document = json.loads(path.read_text())
    try:
        return document["machine"], [_as_result(**fields) for fields in document["results"]]
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} was not written by --json") from error


def _as_result(comparisons: list[dict[str, Any]], **fields: Any) -> Result:
    return Result(comparisons=[Comparison(**each) for each in comparisons], **fields)
