"""A form over stored values that saves only what was edited in it, so that an old tab undoes nothing."""

from typing import Any

from django import forms
from django.http import QueryDict

from common.errors import ApiError


class EditForm(forms.Form):
    """`initial` has the values as they are stored now. Each field also sends back the value that it first showed."""

    def __init__(
        self, data: QueryDict | None, fields: dict[str, forms.Field], stored: dict[str, Any]
    ) -> None:
        super().__init__(data, initial=stored)
        # A page that is older than a field does not send it.
        self.fields = {name: field for name, field in fields.items() if data is None or name in data}
        for field in self.fields.values():
            field.show_hidden_initial = True
            # A browser that refilled a field after a reload would make an edit of an old value.
            field.widget.attrs["autocomplete"] = "off"

    def edits(self) -> dict[str, Any]:
        """The caller holds a lock on the stored values. One that someone else has changed meanwhile is refused."""
        for name, errors in self.errors.items():
            raise ApiError("invalid", f"{self[name].label}: {errors[0]}", field=name)

        edits = {}
        for name, value in self.cleaned_data.items():
            stored, shown = self.initial[name], self._first_shown(name)
            if value in (stored, shown):
                continue
            if stored != shown:
                message = (
                    f"{self[name].label} has been changed since this page was opened. Reload it to see how."
                )
                raise ApiError("conflict", message, field=name)
            edits[name] = value
        return edits

    def _first_shown(self, name: str) -> Any:
        try:
            return self.fields[name].to_python(self.data[self.add_initial_prefix(name)])
        except (KeyError, forms.ValidationError):
            return self.initial[name]
