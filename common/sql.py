"""Writes a row as part of a hand-written statement, for the few paths on which each round trip counts."""

import functools
from typing import Any

from django.db import connections
from django.db.models import Field, Model


def insert_clause(row: Model) -> tuple[str, list[Any]]:
    """Returns `INSERT INTO … SELECT …` for an unsaved row, and its parameters. A FROM or WHERE clause may follow."""
    fields, clause = _shape_of(type(row))
    # Django's `connection` would look this up again at each use.
    database = connections["default"]
    return clause, [field.get_db_prep_save(getattr(row, field.attname), database) for field in fields]


@functools.cache
def _shape_of(model: type[Model]) -> tuple[list["Field[Any, Any]"], str]:
    fields = [field for field in model._meta.concrete_fields if field is not model._meta.auto_field]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    return fields, f"INSERT INTO {model._meta.db_table} ({columns}) SELECT {', '.join(['%s'] * len(fields))}"
