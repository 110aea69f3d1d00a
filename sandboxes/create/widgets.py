"""The controls for a new sandbox's size, snapshot and repository. Their templates are in templates/sandboxes/create."""

from typing import Any

from django import forms

from common.forms.widgets import TextInput
from sandboxes.hosts.placement import SizeAvailability


class SizeCards(forms.RadioSelect):
    template_name = "sandboxes/create/size_cards.html"
    sizes: dict[str, SizeAvailability]

    def create_option(self, name: str, value: Any, *arguments: Any, **options: Any) -> dict[str, Any]:
        option = super().create_option(name, value, *arguments, **options)
        # A browser does not send a disabled choice, so the selected one stays enabled.
        option["attrs"]["disabled"] = bool(self.sizes[value].blocking_reason) and not option["selected"]
        return option | {"availability": self.sizes[value]}


class SnapshotSelect(forms.Select):
    """Each option names its snapshot's size, which static/js/sizes.js selects."""

    size_names: dict[str, str]

    def create_option(self, name: str, value: Any, *arguments: Any, **options: Any) -> dict[str, Any]:
        option = super().create_option(name, value, *arguments, **options)
        option["attrs"]["data-size"] = self.size_names.get(value, False)
        return option


class SuggestingInput(TextInput):
    """Takes any text, and suggests some."""

    template_name = "sandboxes/create/suggesting_input.html"
    suggestions: list[str]

    def get_context(self, name: str, value: Any, attrs: Any) -> dict[str, Any]:
        return super().get_context(name, value, attrs) | {"suggestions": self.suggestions}


class RepositoryInput(SuggestingInput):
    def __init__(self) -> None:
        super().__init__("https://github.com/owner/name", list="repositories")
