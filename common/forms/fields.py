"""Fields that validate with the same functions as the API."""

from collections.abc import Callable, Mapping
from typing import Any

from django import forms

from common.errors import ApiError
from common.forms.widgets import Presets, TextInput


class TextField(forms.CharField):
    """Text as it was typed, with plain line ends. `check` is a function that raises `ApiError` for a wrong value."""

    widget: Any = TextInput
    default_error_messages = {"required": "Fill this in."}

    def __init__(self, *, check: Callable[[str], object] | None = None, **options: Any) -> None:
        super().__init__(**options)
        if check:
            self.validators.append(lambda text: _reporting(check, text))

    def to_python(self, value: Any) -> Any:
        return super().to_python(value if value is None else str(value).replace("\r\n", "\n"))


class PresetField(TextField):
    """`presets` has labels by value. The preset whose value is empty stands for the default."""

    def __init__(self, presets: Mapping[str, str], *, example: str, **options: Any) -> None:
        super().__init__(required=False, widget=Presets(presets, example=example), **options)

    def validate(self, value: str) -> None:
        if value == Presets.OTHER:
            raise forms.ValidationError(f"Enter a value, like {self.widget.example}.")


class ParsedField(forms.Field):
    """Its value is what `parse` makes of the text, or None if it is empty. `parse` raises `ApiError` if it cannot."""

    widget: Any = TextInput
    default_error_messages = {"required": "Fill this in."}

    def __init__(self, parse: Callable[[str], Any], **options: Any) -> None:
        super().__init__(**options)
        self.parse = parse

    def to_python(self, value: Any) -> Any:
        text = "" if value is None else str(value).replace("\r\n", "\n")
        return _reporting(self.parse, text) if text.strip() else None


class PathParameter(forms.CharField):
    """A file's path in an address. `queried` keeps its bytes that are not UTF-8, as lone surrogates."""

    def __init__(self) -> None:
        super().__init__(required=False, strip=False)


def _reporting(function: Callable[[str], Any], text: str) -> Any:
    try:
        return function(text)
    except ApiError as error:
        raise forms.ValidationError(error.page_message) from None
