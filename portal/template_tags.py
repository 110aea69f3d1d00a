"""The tags and filters that every template may use."""

import functools
import json
from collections import Counter
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from django import template
from django.conf import settings
from django.forms.utils import flatatt
from django.template.defaulttags import querystring
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from billing import money as amounts
from billing.periods import Period
from billing.reports.usage import Selection, usage_address
from billing.spending import spending_by
from sandboxes.access import may_control, may_see_cost
from sandboxes.developers.limits import is_held_to_presets
from sandboxes.models import Sandbox, Stored
from sandboxes.terminals.models import TerminalShare
from sandboxes.terminals.shares import visible_shares
from workspaces.auth.actors import Actor
from workspaces.models import ApiToken, Workspace

register = template.Library()

_UNITS = [("d", 86400), ("h", 3600), ("m", 60), ("s", 1)]


@functools.cache
def _icons() -> dict[str, Any]:
    return dict(json.loads((settings.ASSETS / "static/vendor/icons.json").read_text()))


@register.simple_tag
@functools.cache
def icon(name: str) -> SafeString:
    shapes = format_html_join(
        "", "<{}{}/>", ((tag, flatatt(attributes)) for tag, attributes in _icons()[name])
    )
    return format_html('<svg class="icon" viewBox="0 0 24 24" aria-hidden="true">{}</svg>', shapes)


@register.filter
def prose(message: object) -> SafeString:
    """A message, with what it has in backticks set as code."""
    # django-allauth's hints are HTML already.
    if isinstance(text := str(message), SafeString):
        return text
    parts = enumerate(text.split("`"))
    return format_html_join(
        "", "{}", ((format_html("<code>{}</code>", p) if n % 2 else p,) for n, p in parts)
    )


@register.filter
def whole_words(text: object) -> SafeString:
    """A browser would break a command line after a hyphen."""
    return format_html_join(" ", "<span>{}</span>", ((word,) for word in str(text).split(" ")))


@register.simple_tag
def terminal_shares(actor: Actor) -> list[TerminalShare]:
    return list(visible_shares(actor))


@register.filter
def controls(actor: Actor, created: Sandbox | Stored) -> bool:
    return may_control(actor, created)


register.filter(is_held_to_presets)


@register.filter
def sees_cost_of(actor: Actor, sandbox: Sandbox) -> bool:
    return may_see_cost(actor, sandbox)


@register.simple_tag(takes_context=True)
def sort_heading(context: template.Context, title: str, first: str, classes: str = "") -> SafeString:
    """A column's heading. It sorts as `first` says, and when pressed again the other way."""
    now, name = context["sort"], first.removeprefix("-")
    order = {name: "ascending", f"-{name}": "descending"}.get(now)
    wanted = {"ascending": f"-{name}", "descending": name, None: first}[order]
    link = querystring(context, sort=wanted, cursor=None)
    return format_html(
        '<th{}><a href="{}">{}</a></th>', flatatt({"class": classes, "aria-sort": order}), link, title
    )


@register.filter
def milliseconds(seconds: float | None) -> str:
    return "–" if seconds is None else f"{seconds * 1000:,.0f}\xa0ms"


@register.filter
def step(seconds: int) -> str:
    """Of billing, to follow "by the"."""
    return {1: "second", 60: "started minute", 3600: "started hour"}.get(
        seconds, f"started {duration(seconds)}"
    )


@register.filter
def money(nanos: int, places: int | None = None) -> str:
    return amounts.display(nanos, places)


@register.filter
def cents(count: int) -> str:
    return amounts.display(count * amounts.NANOS_PER_CENT, 2)


@register.filter
def exact(nanos: int) -> str:
    return amounts.display_exactly(nanos)


@register.filter
def signed_money(nanos: int) -> str:
    return f"{'+' * (nanos > 0)}{amounts.display(nanos)}"


@register.simple_tag
def usage_url(workspace: Workspace, period: Period, only: Selection | None = None) -> str:
    return usage_address(workspace, period, only)


@register.filter
def plain(nanos: int) -> str:
    """As one would type it."""
    return amounts.to_text(nanos)


@register.filter
def currency(amount: str) -> str:
    """An amount that is stored as text, such as "5.00"."""
    return exact(amounts.to_nanos(amount))


@register.simple_tag
def spending_by_token(tokens: list[ApiToken]) -> Counter[UUID]:
    return spending_by([token.id for token in tokens])


@register.simple_tag
def token_spending(token: ApiToken, spending: Counter[UUID]) -> str:
    cap = "" if token.spend_cap is None else f" of {amounts.display(amounts.to_nanos(token.spend_cap))}"
    return amounts.display(spending[token.id]) + cap


@register.filter(name="bytes")
def in_bytes(count: float) -> str:
    """In powers of 1,000, as storage is priced."""
    power = min((len(f"{float(f'{count:.3g}'):.0f}") - 1) // 3, 4)
    return f"{count / 1000**power:.3g}\xa0{('B', 'kB', 'MB', 'GB', 'TB')[power]}"


@register.filter
def times(multiplier: Decimal) -> str:
    return f"{multiplier.normalize():f}×"


@register.filter
def duration(seconds: float) -> str:
    """In its two largest units. static/js/clock.js writes the same."""
    if 0 < seconds < 10 and isinstance(seconds, float):
        return f"{seconds:.1f}s"

    parts: list[str] = []
    rest = max(int(seconds), 0)
    for unit, length in _UNITS:
        count, rest = divmod(rest, length)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0s"


@register.filter
def until(moment: datetime) -> SafeString:
    return _time(moment, "until", duration(int((moment - timezone.now()).total_seconds())))


@register.filter
def ago(moment: datetime) -> SafeString:
    seconds = int((timezone.now() - moment).total_seconds())
    return _time(moment, "ago", f"{duration(seconds).split()[0]} ago" if seconds >= 60 else "just now")


def _time(moment: datetime, kind: str, text: str) -> SafeString:
    title = f"{timezone.localtime(moment):%d %b %Y, %H:%M:%S %Z}"
    return format_html(
        '<time datetime="{}" title="{}" data-clock="{}">{}</time>', moment.isoformat(), title, kind, text
    )
