"""Writes exports in batches, as JSON or as CSV in which a spreadsheet finds no formulas."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

# The mark tells a spreadsheet that the file is UTF-8, so that accented letters survive.
BYTE_ORDER_MARK = "\ufeff"

_FORMULA_SIGNS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def content_type_of(format: str) -> str:
    return "application/json" if format == "json" else "text/csv; charset=utf-8"


def json_chunks(name: str, batches: Iterable[Iterable[Any]]) -> Iterator[str]:
    """Yields a JSON object that holds one list, with a row on each line."""
    yield f'{{"{name}": ['
    for count, batch in enumerate(batches):
        yield ("," if count else "") + ",".join(f"\n{json.dumps(row)}" for row in batch)
    yield "\n]}\n"


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    """Text that begins like a formula gets a leading apostrophe, so pass a negative figure as a number."""
    csv.writer(text := io.StringIO()).writerows([_escape_formula(cell) for cell in row] for row in rows)
    return text.getvalue()


def _escape_formula(cell: Any) -> Any:
    if isinstance(cell, bool):
        return json.dumps(cell)
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_SIGNS) else cell
