"""Reads network policies as people write them, and describes them."""

import re
from collections.abc import Sequence
from ipaddress import IPv4Network
from urllib.parse import urlsplit

from common.errors import ApiError, quoted
from common.pasted_text import trim_pasted
from hypervisor.protocol.messages import NetworkPolicy
from sandboxes.models import WorkspacePolicy
from sandboxes.network.ready_lists import ready_lists
from sandboxes.network_policy import is_within

MAX_ENTRIES = 500

_HOST_NAME = re.compile(r"(\*\.)?([a-z0-9_]([a-z0-9_-]{0,62})\.)*[a-z][a-z0-9-]{0,62}")


def parse_policy(mode: str | None, allow: Sequence[str] = ()) -> NetworkPolicy | None:
    """Returns None for the workspace's default. A list without a mode is an allow-list."""
    words = [word for entry in allow for word in re.split(r"[\s,;]+", trim_pasted(entry)) if word]
    words = _with_lists_expanded(words)
    mode = (mode or "").strip().lower() or ("allow" if words else "default")
    if mode not in ("open", "none", "allow", "default"):
        raise ApiError(
            "invalid", f"The network is open, none, allow or default, not {quoted(mode)}.", field="network"
        )
    if bool(words) != (mode == "allow"):
        message = (
            f"An allow-list cannot go with the network {mode}."
            if words
            else "An allow-list needs at least one host."
        )
        raise ApiError("invalid", message, field="allow")
    if len(words) > MAX_ENTRIES:
        raise ApiError(
            "too_large",
            f"An allow-list has at most {MAX_ENTRIES} entries. Use wildcards or ranges.",
            field="allow",
        )

    return (
        None
        if mode == "default"
        else NetworkPolicy.model_validate({"mode": mode, "allow": [*dict.fromkeys(map(_entry, words))]})
    )


def check_permitted(policy: NetworkPolicy | None, workspace_policy: WorkspacePolicy) -> None:
    limit = NetworkPolicy.model_validate(workspace_policy.network)
    if policy and workspace_policy.network_enforced and not is_within(policy, limit):
        raise ApiError(
            "forbidden",
            f"This workspace enforces its network policy ({describe(limit)}), and a sandbox can only narrow it. "
            "An owner or admin can change that under Workspace.",
            field="network",
        )


def describe(policy: NetworkPolicy) -> str:
    if policy.mode != "allow":
        return policy.mode
    more = f" and {len(policy.allow) - 3} more" if len(policy.allow) > 3 else ""
    return f"only {', '.join(policy.allow[:3])}{more}"


def clean_host_name(text: str) -> str | None:
    """Returns None for anything but a host's name, which may begin with `*.`."""
    try:
        name = text.lower().removesuffix(".").encode("idna").decode()
    except ValueError:
        return None
    return name if len(name) <= 253 and _HOST_NAME.fullmatch(name) else None


def widened(policy: NetworkPolicy, entries: Sequence[str]) -> NetworkPolicy:
    """Takes a blocked destination too, which may be an address with a port."""
    added = parse_policy("allow", [re.sub(r"(?<=\d):\d+$", "", entry.strip()) for entry in entries])
    assert added
    return (
        policy if is_within(added, policy) else parse_policy("allow", [*policy.allow, *added.allow]) or policy
    )


def _with_lists_expanded(words: list[str]) -> list[str]:
    named = {word.lower() for word in words if word.startswith("@")}
    lists = {f"@{name}": hosts for name, hosts in ready_lists().items()} if named else {}
    if unknown := named - lists.keys():
        message = f"There is no ready list {quoted(min(unknown))}. There are {', '.join(lists)}."
        raise ApiError("invalid", message, field="allow")
    return [entry for word in dict.fromkeys(words) for entry in lists.get(word.lower(), [word])]


def _entry(word: str) -> str:
    """Normalizes one entry of an allow-list. A pasted URL becomes its host."""
    try:
        text = urlsplit(word).hostname or "" if "://" in word else word
        if re.fullmatch(r"[0-9./]+", text):
            return str(IPv4Network(text, strict=False))
        if name := clean_host_name(text):
            return name
    except ValueError:
        pass
    raise ApiError(
        "invalid",
        f"{quoted(word)} cannot be allowed. Give a host like example.com or *.example.com, "
        "or an IPv4 address or range, without a port.",
        field="allow",
    )
