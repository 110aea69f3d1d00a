"""The template filters that show an audit event as a sentence."""

import functools
import re
import signal
from typing import Any

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.text import Truncator, capfirst

from workspaces.audit.sentences import SENTENCES
from workspaces.models import AuditEvent

register = template.Library()

_SHOWN_AS_CODE = {"branch", "commit", "fingerprint", "line", "mounts", "path", "ref", "target", "user"}
_MAX_CODE_CHARACTERS = 200
# A command's id is for programs that match one event with another.
_NOT_SHOWN = {"command"}


@register.filter
def sentence(event: AuditEvent) -> SafeString:
    """The event's sentence, followed by any details that the sentence does not use."""
    source = SENTENCES[event.action]
    values = {name: _value(name, value) for name, value in event.detail.items()}
    subject = format_html("<strong>{}</strong>", event.subject_name)
    text = _compiled(source).render(template.Context({**values, "subject": subject, "detail": event.detail}))

    used = set(re.findall(r"\w+", " ".join(re.findall(r"{[{%](.*?)[%}]}", source))))
    for name in sorted(values.keys() - used - _NOT_SHOWN):
        text += format_html(" {}: {}.", capfirst(name.replace("_", " ")), values[name])
    return text


@register.filter
def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


@functools.cache
def _compiled(source: str) -> template.Template:
    return template.Template(source)


def _value(name: str, value: Any) -> Any:
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    if name in _SHOWN_AS_CODE and value:
        return format_html("<code>{}</code>", Truncator(value).chars(_MAX_CODE_CHARACTERS))
    return value
