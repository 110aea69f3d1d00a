"""The filters of the Audit log tab."""

from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.utils import timezone

from common.forms.base import Form
from common.forms.fields import ParsedField, TextField
from common.forms.widgets import TextInput
from common.quantities import parse_day
from workspaces.audit.reading import Filters, check_filters
from workspaces.audit.sentences import TOPICS

_TOPIC_LABELS = {topic: topic.capitalize() for topic in TOPICS} | {"ssh_key": "SSH key"}


def _search_field(label: str) -> TextField:
    return TextField(label=label, required=False, widget=TextInput(label, type="search", size=12))


def _day_field(label: str) -> ParsedField:
    label = f"{label}, in the time zone {timezone.get_current_timezone_name()}"
    widget = TextInput(type="date", min="2000-01-01", title=label)
    return ParsedField(parse_day, label=label, required=False, widget=widget)


class AuditFilterForm(Form):
    """A day is a day in the person's own time zone, which is the zone in which the page shows times."""

    action = TextField(label="Topic", required=False)
    actor = _search_field("Person or token")
    subject = _search_field("Subject")

    def __init__(self, data: Any = None, **options: Any) -> None:
        super().__init__(data, **options)
        self.fields |= {"from": _day_field("From"), "to": _day_field("To")}

        # A link can name a single action, which is then offered beside the topics.
        chosen = self.data.get("action", "")
        choices = {"": "Everything", **_TOPIC_LABELS}
        choices.setdefault(chosen, chosen)
        self.fields["action"].widget = forms.Select(choices=list(choices.items()))

    def clean(self) -> None:
        check_filters(self.filters())

    def filters(self) -> Filters:
        values = self.cleaned_data
        first, last = values.get("from"), values.get("to")
        times = {
            "from": _start_of(first) if first else "",
            "to": _start_of(last + timedelta(days=1)) if last else "",
        }
        return Filters.model_validate(values | times)


class AuditExportForm(AuditFilterForm):
    format = forms.ChoiceField(choices={"csv": "CSV", "json": "JSON"}, required=False)


def _start_of(day: date) -> str:
    return timezone.make_aware(datetime.combine(day, time.min)).isoformat()
