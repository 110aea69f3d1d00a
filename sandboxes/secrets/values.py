"""Reads a secret's name, value and hosts as people give them. No error repeats a value."""

import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from common.errors import ApiError, quoted
from common.pasted_text import trim_pasted
from hypervisor.agent.masks import SHORTEST_SECRET
from sandboxes.network.policies import clean_host_name

MAX_VALUE_BYTES = 16 * 1024
MAX_HOSTS = 20
HTTPS_PORT = 443

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")


def clean_secret_name(text: str) -> str:
    if not _NAME.fullmatch(name := trim_pasted(text)):
        message = "A secret is named like its variable, with up to 128 letters, digits and underscores, as in API_KEY."
        raise ApiError("invalid", message, field="name")
    return name


def is_secret_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def clean_value(text: str, *, is_bound: bool) -> str:
    """One line loses the space around it. Several lines, such as a private key, stay as they are."""
    value = text.removeprefix("\ufeff") if "\n" in (trimmed := trim_pasted(text)) else trimmed
    if (
        not value
        or len(value.encode(errors="replace")) > MAX_VALUE_BYTES
        or re.search(r"[\0\ud800-\udfff]", value)
    ):
        raise ApiError("invalid", f"A value is text of 1 to {MAX_VALUE_BYTES:,} bytes.", field="value")
    if is_bound and not value.isprintable():
        message = (
            "A secret with hosts goes into a header, so its value has to be one line of printable characters."
        )
        raise ApiError("invalid", message, field="value")
    if is_bound and len(value) < SHORTEST_SECRET:
        message = (
            f"A secret with hosts needs at least {SHORTEST_SECRET} characters. "
            "A shorter one could not be told from ordinary text in a response."
        )
        raise ApiError("invalid", message, field="value")
    return value


def clean_hosts(entries: Sequence[str]) -> list[str]:
    words = [word for entry in entries for word in re.split(r"[\s,;]+", trim_pasted(entry)) if word]
    if len(words) > MAX_HOSTS:
        raise ApiError("too_large", f"A secret has at most {MAX_HOSTS} hosts.", field="hosts")
    return sorted(set(map(_clean_host, words)))


def name_and_port(host: str) -> tuple[str, int]:
    name, _, port = host.partition(":")
    return name, int(port or HTTPS_PORT)


def _clean_host(word: str) -> str:
    """A pasted URL becomes its host. A wildcard needs two labels after it, as in any certificate."""
    try:
        url = urlsplit(word if "://" in word else f"https://{word}")
        name, port = clean_host_name(url.hostname or ""), HTTPS_PORT if url.port is None else url.port
    except ValueError:
        url, name, port = urlsplit("https://"), None, 0
    if url.scheme != "https":
        raise ApiError(
            "invalid", "A secret is sent only over HTTPS. Give the host's name alone.", field="hosts"
        )
    if not name or not port or (name.startswith("*") and name.count(".") < 2):
        shown = quoted(word.partition("?")[0].rpartition("@")[2])
        message = f"{shown} is not a host like api.example.com, *.example.com or git.example.com:8443."
        raise ApiError("invalid", message, field="hosts")
    return name if port == HTTPS_PORT else f"{name}:{port}"
