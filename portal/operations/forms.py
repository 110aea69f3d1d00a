"""The forms of the Operations pages."""

from typing import Any

from django import forms

from billing.credit.actions import parse_expiry
from billing.fields import AmountField, MultiplierField
from billing.models import Meter, PriceList, Wallet
from billing.prices.schedule import SIZE, values_of
from common.amounts import parse_amount, parse_whole_number
from common.forms.base import EditForm, Form
from common.forms.fields import ParsedField, TextField
from common.forms.widgets import Segments, TextInput
from common.names import clean_name
from common.quantities import parse_day
from sandboxes.fleet.actions import find_host
from sandboxes.models import WorkspacePolicy
from workspaces.accounts.workspaces import workspace_named

_DATE = forms.DateInput({"type": "date"}, "%Y-%m-%d")


class WholeNumberField(ParsedField):
    def __init__(self, label: str, *, placeholder: str = "", **options: Any) -> None:
        widget = TextInput(placeholder, inputmode="numeric")
        super().__init__(parse_whole_number, label=label, widget=widget, **options)


class NewHostForm(Form):
    name = TextField(label="The host's name", check=clean_name, widget=TextInput("A name like worker-1"))


class HostActionForm(Form):
    host = ParsedField(find_host)
    action = forms.ChoiceField(choices=[(name, name) for name in ("drain", "stop", "resume", "revoke")])


class NewSizeForm(Form):
    vcpus = WholeNumberField("vCPUs")
    memory_gb = WholeNumberField("Memory, in GB")
    multiplier = MultiplierField(label="Its multiplier")


class SizeActionForm(Form):
    size = TextField()
    action = forms.ChoiceField(choices=[(name, name) for name in ("make_default", "retire", "offer")])


class ScheduledDayForm(Form):
    """Names a scheduled change of prices by the day on which it starts."""

    day = ParsedField(parse_day, required=False)


class PricesForm(EditForm):
    """Its fields are named like the values of a price list, apart from `starts_on`."""

    nanos_per_minute = AmountField(label="A minute at 1×")
    minimum_seconds = WholeNumberField("Minimum", help_text="The fewest seconds that a run is charged for.")
    increment_seconds = WholeNumberField("Increment", help_text="A run is rounded up to this many seconds.")
    persistent_increment_seconds = WholeNumberField("Increment when persistent")
    starts_on = ParsedField(parse_day, label="From, in UTC", required=False, widget=_DATE)

    def __init__(self, data: Any = None, *, price_list: PriceList, is_scheduled: bool) -> None:
        self._values = values_of(price_list)
        starts_on = price_list.starts_at.date() if is_scheduled else None
        super().__init__(data, initial=self._values | {"starts_on": starts_on})
        if field := self.fields.get("starts_on"):
            when = (
                "Another day schedules a further change."
                if is_scheduled
                else "Leave it empty to change prices now."
            )
            field.help_text = f"{when} Only the values that you edit change."

    def dynamic_fields(self) -> dict[str, forms.Field]:
        fields: dict[str, forms.Field] = {}
        for meter in Meter:
            fields[f"{meter.value}_nanos"] = AmountField(label=meter.label, help_text=f"Per {meter.unit}.")
            fields[f"{meter.value}_included"] = WholeNumberField(
                f"Free {meter.label.lower()}", help_text="GB a month."
            )
        for name in self._values:
            if name.startswith(SIZE):
                fields[name] = MultiplierField(label=name.removeprefix(SIZE))
        return fields

    def meter_fields(self) -> list[forms.BoundField]:
        return [self[f"{meter}_{kind}"] for meter in Meter.values for kind in ("nanos", "included")]

    def multiplier_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name.startswith(SIZE)]


class WorkspaceSearchForm(Form):
    q = TextField(
        label="Search", required=False, widget=TextInput("Name", type="search", **{"data-own": True})
    )


class LimitsForm(EditForm):
    allowance = WholeNumberField(
        "Monthly allowance",
        help_text="In minutes at 1×. If this month has had its allowance, it applies from the next.",
    )
    sandboxes = WholeNumberField("Sandboxes at once", placeholder="The default", required=False)
    commands = WholeNumberField("Commands at once", placeholder="The default", required=False)
    frozen_gib = WholeNumberField("Frozen memory, in GiB", placeholder="The default", required=False)
    storage_gib = WholeNumberField("Storage quota, in GiB", placeholder="None", required=False)

    def __init__(self, data: Any = None, *, wallet: Wallet, policy: WorkspacePolicy) -> None:
        stored = {
            "allowance": wallet.allowance_minutes,
            "sandboxes": policy.max_running,
            "commands": policy.max_commands,
            "frozen_gib": policy.max_frozen_gib,
            "storage_gib": policy.storage_quota_gib,
        }
        super().__init__(data, initial=stored)


class CreditLinkForm(Form):
    """A workspace's page links to the credit form with its name."""

    workspace = TextField(required=False)


class CreditForm(Form):
    kind = forms.ChoiceField(
        choices={"grant": "Grant", "refund": "Refund", "adjustment": "Adjustment"},
        initial="grant",
        widget=Segments,
        help_text="A refund takes out credit that was paid back. An adjustment may be negative, and needs a reason.",
    )
    workspace = ParsedField(workspace_named, widget=TextInput(list="names"))
    amount = ParsedField(lambda text: parse_amount(text, signed=True), widget=TextInput(inputmode="decimal"))
    reference = TextField(
        widget=TextInput("INV-1042"), help_text="Each reference is posted only once, whatever its capitals."
    )
    reason = TextField(required=False, widget=TextInput("Shown on the statement"))
    expires_at = ParsedField(parse_expiry, label="Usable until, if it expires", required=False, widget=_DATE)
