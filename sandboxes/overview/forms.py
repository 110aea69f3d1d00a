"""The parameters of the Overview page."""

from common.forms.fields import TextField
from common.quantities import parse_seconds
from common.timelines import SpanForm
from sandboxes.options import MAX_IDLE_SECONDS


def parse_idle(text: str) -> float:
    return parse_seconds(text, field="idle", least=1, most=MAX_IDLE_SECONDS)


class OverviewForm(SpanForm):
    idle = TextField(check=parse_idle, required=False)
