"""The template tags that put a form on a page."""

import json
import secrets
from typing import Any

from django import forms, template
from django.forms.utils import flatatt
from django.template.loader import render_to_string
from django.utils.safestring import SafeString

register = template.Library()


@register.simple_block_tag(takes_context=True, name="form")
def form_element(
    context: template.Context,
    content: str,
    form: forms.BaseForm | None,
    action: str = "",
    *,
    plain: bool = False,
    **attributes: Any,
) -> SafeString:
    """Wraps its content in a `<form>`, which htmx sends unless it is `plain`. The default action is this page.

    Further arguments become attributes, so `hx_target="#made"` is `hx-target="#made"`. See forms.js for those that
    begin with `data-`.
    """
    request = context["request"]
    action = action or request.get_full_path()
    defaults = {"id": getattr(form, "html_id", None), "class": "stack", "autocomplete": "off"}
    if not plain:
        defaults |= {"hx-post": action, "hx-swap": "innerHTML" if "hx_target" in attributes else "none"}
    given = {name.replace("_", "-"): value for name, value in attributes.items()}
    values = {
        "form": form,
        "action": action,
        "attributes": flatatt(defaults | given),
        "submission": secrets.token_hex(16),
        "csrf_token": context.get("csrf_token"),
        "content": content,
    }
    return render_to_string("forms/form.html", values)


@register.simple_tag(takes_context=True)
def form_errors(context: template.Context, form: forms.BaseForm | None = None) -> SafeString:
    """Marks where a form shows the errors that belong to no field. A form without this tag shows them as toasts."""
    return render_to_string("forms/general_errors.html", {"form": form or context.get("form")})


@register.simple_tag
def bare_field(field: forms.BoundField) -> SafeString:
    """A field whose label only screen readers get, for a toolbar or a table's cell."""
    return render_to_string(field.template_name, {"field": field, "bare": True})


@register.simple_tag
def field_condition(field: forms.BoundField) -> SafeString:
    """The attributes by which forms.js shows a field only while it applies."""
    form: Any = field.form
    condition = getattr(form, "conditions", {}).get(field.name)
    if condition is None:
        return SafeString("")
    return flatatt({"data-when": json.dumps(condition), "hidden": not form.applies(field.name)})
