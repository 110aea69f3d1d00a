"""Reads settings from environment variables, and refuses values that make no sense."""

import contextlib
import os
import re
from decimal import Decimal, InvalidOperation
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from urllib.parse import urlsplit

from portal.installation import Problem


def text(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def words(name: str) -> list[str]:
    return text(name).replace(",", " ").split()


def flag(name: str, default: bool = False) -> bool:
    value = text(name, str(default)).lower()
    if value not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise Problem(f"{name} must be true or false, not {value!r}.")
    return value in ("1", "true", "yes", "on")


def choice(name: str, default: str, *others: str) -> str:
    if (value := text(name, default).lower()) not in (default, *others):
        raise Problem(f"{name} must be one of {', '.join((default, *others))}, not {value!r}.")
    return value


def number(name: str, default: str, *, least: str = "0", most: str = "1000000000") -> Decimal:
    try:
        value = Decimal(text(name, default))
        if Decimal(least) <= value <= Decimal(most):
            return value
    except InvalidOperation:
        pass
    raise Problem(f"{name} must be a number from {least} to {most}, not {text(name)!r}.")


def whole(name: str, default: int, *, least: int = 0, most: int = 10**9) -> int:
    value = number(name, str(default), least=str(least), most=str(most))
    if value % 1:
        raise Problem(f"{name} must be a whole number, not {text(name)!r}.")
    return int(value)


def counts(name: str, default: int, *, most: int) -> dict[str, int]:
    """From words like `2 large=5`. The count without a name, which is for all others, has the empty one."""
    found = {"": default}
    for key, _, count in (word.lower().rpartition("=") for word in words(name)):
        if not (count.isascii() and count.isdecimal() and int(count) <= most):
            raise Problem(f"{name} must be counts up to {most}, like `1 2vcpu-8gb=4`, not {text(name)!r}.")
        found[key] = int(count)
    return found


def named_lists(name: str) -> dict[str, list[str]]:
    """From text like `first=a,b second=c`."""
    before, *parts = re.split(r"([a-z0-9-]+)\s*=", text(name).lower().replace(",", " "))
    lists = {key: items.split() for key, items in zip(parts[::2], parts[1::2], strict=True)}
    if before.strip() or not all(lists.values()):
        raise Problem(f"{name} must be like `tools=a.example.com,b.example.com docs=example.org`.")
    return lists


def preview_domain(name: str, public_url: str) -> str:
    """By default, only a portal on loopback has previews, since browsers find every name under `localhost` there."""
    portal = urlsplit(public_url)
    if not (given := text(name).lower()):
        return "localhost" if _is_loopback(str(portal.hostname)) else ""

    domain = given.removeprefix(f"{portal.scheme}://").removeprefix("*").strip("./")
    if not re.fullmatch(r"([a-z0-9][a-z0-9-]{0,62}\.){0,8}[a-z][a-z0-9-]{0,62}", domain):
        raise Problem(f"{name} must be a domain without a port, like previews.example.net, not {given!r}.")
    if (
        portal.scheme == "http"
        and "." in domain
        and domain.split(".")[-2:] == str(portal.hostname).split(".")[-2:]
    ):
        raise Problem(
            f"Without HTTPS, a preview under {domain} could set the portal's cookies. "
            f"Use HTTPS, or give {name} a domain that has nothing in common with the portal's."
        )
    return domain


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost" or host.endswith(".localhost")


def origin(name: str, default: str) -> str:
    """The refusal does not repeat the value, which could hold a password."""
    value = text(name, default).rstrip("/")
    with contextlib.suppress(ValueError):
        parts = urlsplit(value)
        has_more = parts.path or parts.query or parts.fragment or "@" in value
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not has_more:
            return value
    raise Problem(f"{name} must be an address without a path or a login, like https://sandglass.example.com.")


def networks(name: str, default: str = "") -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(word, strict=False) for word in words(name) or default.split()]
    except ValueError:
        raise Problem(
            f"{name} must be addresses or ranges, like 10.0.0.5,10.1.0.0/16, not {text(name)!r}."
        ) from None
