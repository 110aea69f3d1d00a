"""The portal's controls. Their templates are in templates/forms."""

from collections.abc import Mapping
from typing import Any

from django import forms


class TextInput(forms.TextInput):
    """Most of what is typed here is a name or a command, which a browser should not correct."""

    def __init__(self, placeholder: str = "", *, mono: bool = False, **attributes: Any) -> None:
        super().__init__(_attributes(placeholder, mono) | attributes)


class Textarea(forms.Textarea):
    def __init__(self, placeholder: str = "", *, rows: int = 3, mono: bool = True, **attributes: Any) -> None:
        super().__init__(_attributes(placeholder, mono) | {"rows": rows} | attributes)


class SecretTextarea(Textarea):
    """Like a password box, it never comes back filled in."""

    def format_value(self, value: Any) -> None:
        return None


class Segments(forms.RadioSelect):
    """A few short choices in a row."""

    template_name = "forms/segments.html"


class Presets(Segments):
    """A few usual values, and "Other" with a box for any value. The choices and the box share the field's name."""

    template_name = "forms/presets.html"
    OTHER = "other"

    def __init__(self, presets: Mapping[str, str], *, example: str) -> None:
        super().__init__(choices=[*presets.items(), (self.OTHER, "Other")])
        self.presets, self.example = presets, example

    def value_from_datadict(self, data: Any, files: Any, name: str) -> str:
        values: list[str] = [*data.getlist(name), "", ""]
        chosen, typed = values[:2]
        if chosen != self.OTHER:
            return chosen
        # An empty box must not pass for the default, so the field gets a value to refuse.
        return typed.strip() or self.OTHER

    def get_context(self, name: str, value: Any, attrs: Any) -> dict[str, Any]:
        is_other = (value or "") not in self.presets
        context = super().get_context(name, self.OTHER if is_other else value, attrs)
        typed = value if is_other and value != self.OTHER else ""
        return context | {"is_other": is_other, "typed": typed, "example": self.example}


class Cards(forms.RadioSelect):
    """Choices that each need a line of explanation, which `hints` has by value."""

    template_name = "forms/cards.html"

    def __init__(self, hints: Mapping[Any, str]) -> None:
        super().__init__()
        self.hints = hints

    def create_option(self, name: str, value: Any, *arguments: Any, **options: Any) -> dict[str, Any]:
        return super().create_option(name, value, *arguments, **options) | {"hint": self.hints.get(value, "")}


class Checkboxes(forms.CheckboxSelectMultiple):
    template_name = "forms/checkboxes.html"


def _attributes(placeholder: str, mono: bool) -> dict[str, Any]:
    return {
        "autocapitalize": "off",
        "spellcheck": "false",
        **({"placeholder": placeholder} if placeholder else {}),
        **({"class": "mono"} if mono else {}),
    }
