"""The base class of the objects that the API returns."""

from datetime import datetime
from decimal import Decimal
from types import UnionType
from typing import TYPE_CHECKING, Any, get_args, get_origin


class Schema:
    """Keeps the API's JSON in `raw`, and converts a field to its annotated type when the field is read.

    Nothing is validated, so the server may be newer or older than the client. A field without an annotation is
    returned as it is, and a field that the server did not send raises `AttributeError`.
    """

    def __init__(self, raw: dict[str, Any]) -> None:
        self.raw = raw

    # Hidden from type checkers, so that they still report a misspelt field.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in self.__dict__.get("raw", ()):
                raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

            declared = (getattr(base, "__annotations__", {}).get(name) for base in type(self).__mro__)
            return _convert(self.raw[name], next(filter(None, declared), None))

    def __repr__(self) -> str:
        shown = {name: self.raw[name] for name in ("id", "name", "state") if name in self.raw} or self.raw
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


def _convert(value: Any, annotation: Any) -> Any:
    if value is None:
        return None

    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is UnionType:
        return _convert(value, arguments[0])
    if origin is list:
        return [_convert(item, arguments[0]) for item in value]
    if origin is dict:
        return {key: _convert(item, arguments[1]) for key, item in value.items()}
    if annotation is datetime:
        return datetime.fromisoformat(value)
    if isinstance(annotation, type) and issubclass(annotation, Decimal | Schema):
        return annotation(value)
    return value
