"""Reads the table of routes, and knows what to send to each."""

import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import pytest
from django.urls import URLResolver, get_resolver

ROLES = {"O": "owner", "A": "admin", "D": "developer", "M": "member", "F": "finance"}
SCOPES = {"R": "read-only", "X": "exec", "G": "agent", "F": "full"}

BODIES = {
    "/logins": {"machine": "laptop"},
    "/logins/token": {"secret": "none"},
    "/hosts/join": {"token_digest": "0" * 64, "document": "", "proof": "0" * 64},
    "/ssh-keys": {"public_key": ""},
    "/workspaces": {"name": ""},
    "/tokens": {"name": "x"},
    "/members/{email}": {"role": "member"},
    "/workspace/transfer": {"email": "nobody@example.com"},
    "/invitations": {"emails": "new@example.com"},
    "/webhooks": {"url": ""},
    "/repositories": {"url": ""},
    "/registries": {"host": ""},
    "/image-pulls": {"reference": ""},
    "/image-imports": {"name": "", "upload": "00000000-0000-0000-0000-000000000000"},
    "/image-builds": {"name": ""},
    "/comment": {"repo": "", "pull_request": 1, "body": "x"},
    "/tasks": {"repo": "", "command": "true"},
    "/sandboxes": {"size": "none"},
    "@/extend": {"by": "1h"},
    "@/previews": {"port": 3000},
    "@/network/allow": {"allow": ["example.com"]},
    "@/commit": {"message": "x"},
    "@/terminals/{terminal}/share": {"person": "nobody@example.com"},
    "/drives/{drive}": {"size_gib": 30},
    "/presets": {"name": ""},
    "/service-accounts": {"name": "", "role": "member"},
    "/workspace/close": {"name": "another"},
    "@/snapshots": {"name": "saved"},
    "/drives": {"name": "cache"},
    "@/commands": {"command": "true"},
    "@/files/read": {"paths": ["a"]},
    "@/files/write": {"files": [{"path": "a", "content": ""}]},
    "/billing/budget": {"amount": "500"},
    "/billing/top-ups": {"amount": "5"},
}
QUERIES = {
    ("DELETE", "@/files"): {"path": "a"},
    ("PUT", "@/files"): {"path": "a"},
    ("GET", "@/files/stat"): {"path": "a"},
    ("GET", "@/files/exists"): {"path": "a"},
    ("POST", "@/files/mkdir"): {"path": "a"},
    ("POST", "@/files/move"): {"path": "a", "target": "b"},
    ("PUT", "@/uploads/{upload}"): {"path": "a"},
    ("POST", "@/uploads/{upload}"): {"path": "a", "size": 0},
    ("POST", "@/uploads/{upload}/unpack"): {"path": "a", "size": 0},
}
FORM = {"action": "save", "amount": "5", "command": "true", "size": "1vcpu-2gb"}


class Rule(NamedTuple):
    method: str
    route: str
    roles: str
    scopes: str = ""
    only: str = ""

    def permitted(self, *, by_session):
        scopes = [*(SCOPES[letter] for letter in self.scopes), *(["session"] if by_session else [])]
        return {(ROLES[letter], scope) for letter in self.roles for scope in scopes}


_LINES = (Path(__file__).parents[1] / "portal/routes.txt").read_text().splitlines()
RULES = [Rule(*line.split()) for line in _LINES if line and not line.startswith("#")]
SOCKETS = [rule for rule in RULES if rule.method == "SOCKET"]
ROUTES = [rule for rule in RULES if rule.route[0] in "/@"]
PAGES = [rule for rule in RULES if rule not in SOCKETS + ROUTES]


def each(rules):
    return pytest.mark.parametrize("rule", rules, ids=lambda rule: f"{rule.method} {rule.route}")


def body_for(rule):
    return BODIES.get(rule.route, {}) if rule.method in ("POST", "PUT", "PATCH") else None


def path_of(rule, values, **query):
    """The address of an API route, with the parameters that it needs."""
    path = rule.route.replace("@", "/sandboxes/{sandbox}").format_map(values)
    return f"{path}?{urlencode(QUERIES.get((rule.method, rule.route), {}) | query)}".removesuffix("?")


def page_patterns(resolver=None, prefix=""):
    """Each page's name and its URL parameters. A pattern without a name is reported as None."""
    found = {}
    for entry in (resolver or get_resolver()).url_patterns:
        pattern = prefix + entry.pattern.regex.pattern
        if not isinstance(entry, URLResolver):
            found[entry.name] = re.findall(r"\(\?P<(\w+)>", pattern)
        elif entry.namespace == "api":
            found |= {"api:api-root": [], "api:openapi-json": []}
        else:
            found |= page_patterns(entry, pattern)
    return found
