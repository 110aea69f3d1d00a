"""The two kinds of form: `Form`, and `EditForm` for values that are already stored."""

import json
import re
from collections.abc import Mapping
from typing import Any, ClassVar

from django import forms
from django.core.serializers.json import DjangoJSONEncoder
from django.forms.renderers import TemplatesSetting

from common.bounded_json import parse_json
from common.errors import ApiError


class Renderer(TemplatesSetting):
    """Every form, django-allauth's too, is rendered through these two templates."""

    form_template_name = "forms/fields.html"
    field_template_name = "forms/field.html"


class Form(forms.Form):
    """A field is named like the argument of the action that it goes to, so the action's errors find it."""

    # The fields that apply only while another field has a certain value, as {"allow": ("mode", "allow")}.
    # For a checkbox that value is True or False. A field that does not apply is hidden, and is not validated.
    conditions: ClassVar[Mapping[str, tuple[str, str | bool]]] = {}
    # The form's name for each field that an action's errors call something else.
    error_fields: ClassVar[Mapping[str, str]] = {}

    # The server reports a missing value, since a browser says nothing about a field that is out of sight.
    use_required_attribute = False

    def __init__(self, data: Any = None, **options: Any) -> None:
        # `NewDriveForm` has the id "new-drive", and its `name` field "new-drive-name".
        self.html_id = re.sub(r"(?<!^)(?=[A-Z])", "-", type(self).__name__.removesuffix("Form")).lower()
        super().__init__(data, auto_id=f"{self.html_id}-%s", label_suffix="", **options)

    def applies(self, name: str) -> bool:
        if name not in self.conditions:
            return True
        other, wanted = self.conditions[name]
        value = self[other].value() if other in self.fields else None
        return bool(value) == wanted if isinstance(wanted, bool) else str(value or "") == wanted

    def _clean_fields(self) -> None:
        every_field = self.fields
        self.fields = {name: field for name, field in every_field.items() if self.applies(name)}
        try:
            super()._clean_fields()  # type: ignore[misc]
        finally:
            self.fields = every_field

    def _clean_form(self) -> None:
        """`clean` can call the functions that the API validates with."""
        try:
            super()._clean_form()  # type: ignore[misc]
        except ApiError as error:
            self.add_api_error(error)

    def add_api_error(self, error: ApiError) -> None:
        name = (error.field or "").replace(" ", "_")
        name = self.error_fields.get(name, name)
        self.add_error(name if name in self.fields else None, error.page_message)


class EditForm(Form):
    """`initial` has the values as they are stored now. The form also sends back the values that it first showed."""

    shown = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, data: Any = None, **options: Any) -> None:
        super().__init__(data, **options)
        self.fields.update(self.dynamic_fields())
        self._stored = {name: self._as_shown(name) for name in self.fields if name != "shown"}
        self.initial = {**self.initial, "shown": json.dumps(self._stored)}
        self._shown = self._read_shown() if self.is_bound else self._stored
        # A page that is older than a field neither shows it nor sends it.
        self.fields = {name: self.fields[name] for name in self.fields if name in (*self._shown, "shown")}

    def dynamic_fields(self) -> dict[str, forms.Field]:
        """For a form whose fields depend on what is stored."""
        return {}

    def edits(self) -> dict[str, Any]:
        """The values that the person changed. If someone else has changed one of those meanwhile, this refuses.

        Build the form and save its edits under one lock on the stored values.
        """
        edits = {}
        for name in self._shown.keys() & self.cleaned_data.keys():
            value = self.cleaned_data[name]
            stored, shown = self._parse(name, self._stored[name]), self._parse(name, self._shown[name])
            if _comparable(value) in (stored, shown):
                continue
            if stored != shown:
                raise self._conflict(name)
            edits[name] = value
        return edits

    def was_edited(self, *names: str) -> bool:
        """Whether the person changed any of these fields from what the page showed."""
        return any(
            _comparable(self.cleaned_data[name]) != self._parse(name, self._shown[name])
            for name in names
            if name in self._shown and name in self.cleaned_data
        )

    def require_unchanged(self, *names: str) -> None:
        """For fields that mean something only together: refuses if any has changed since the page showed it."""
        for name in (name for name in names if name in self._shown):
            if self._parse(name, self._shown[name]) != self._parse(name, self._stored[name]):
                raise self._conflict(name)

    def _conflict(self, name: str) -> ApiError:
        message = (
            f"{self[name].label} has been changed since this page was opened, so nothing was saved. "
            "Reload the page to see the new value."
        )
        return ApiError("conflict", message, field=name)

    def _as_shown(self, name: str) -> Any:
        field = self.fields[name]
        value = field.prepare_value(self.get_initial_for_field(field, name))
        return json.loads(json.dumps(value, cls=DjangoJSONEncoder))

    def _read_shown(self) -> dict[str, Any]:
        try:
            shown = parse_json(self.data.get("shown", ""))
        except ValueError:
            shown = None
        if isinstance(shown, dict):
            return {name: shown[name] for name in self._stored if name in shown}
        raise ApiError("invalid", "This form is out of date. Reload the page and try again.")

    def _parse(self, name: str, value: Any) -> Any:
        """The value that `cleaned_data` would have, if the field were sent back untouched."""
        text = value if value is None or isinstance(value, bool | list) else str(value)
        try:
            return _comparable(self.fields[name].to_python(text))
        except forms.ValidationError:
            return value


def _comparable(value: Any) -> Any:
    """The order of ticked boxes means nothing."""
    return sorted(value, key=str) if isinstance(value, list) else value
