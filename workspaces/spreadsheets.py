"""Writes CSV in which a spreadsheet finds only text and figures."""

import csv
import io
from collections.abc import Iterable
from typing import Any

# This is how a spreadsheet knows to keep the accents.
BYTE_ORDER_MARK = "\ufeff"

_FORMULA_SIGNS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    """Text that begins like a formula gets a leading apostrophe, so give a negative figure as a number."""
    csv.writer(text := io.StringIO()).writerows([_inert(cell) for cell in row] for row in rows)
    return text.getvalue()


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_SIGNS) else cell
