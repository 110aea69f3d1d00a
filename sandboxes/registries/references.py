"""Reads an image's reference, such as `python:3.13` or `ghcr.io/acme/api@sha256:…`, as Docker does."""

import re
from typing import NamedTuple

from common.errors import ApiError, quoted
from common.pasted_text import trim_pasted

DOCKER_HUB = "docker.io"
MAX_CHARACTERS = 600

_HOST = re.compile(r"([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?|\[[0-9a-f:]{2,45}\])(:[0-9]{1,5})?")
_COMPONENT = re.compile(r"[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_HUB_NAMES = ("index.docker.io", "registry-1.docker.io", "registry.hub.docker.com")


class Reference(NamedTuple):
    host: str
    repository: str
    tag: str
    digest: str

    def __str__(self) -> str:
        return f"{self.host}/{self.repository}{self.tag and ':'}{self.tag}{self.digest and '@'}{self.digest}"

    @property
    def default_name(self) -> str:
        """`python:3.13-slim` gives `python-3-13-slim`."""
        version = "" if self.tag == "latest" else self.tag or self.digest[7:19]
        return name_from(f"{self.repository.rpartition('/')[2]}-{version}")


def name_from(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:54].strip("-") or "image"


def parse_reference(text: str) -> Reference:
    plain = re.sub(
        r"^((docker|podman) pull +|(docker|oci|https?)://)", "", trim_pasted(text)[: MAX_CHARACTERS + 1]
    )
    name, _, digest = plain.partition("@")
    first, has_slash, rest = name.partition("/")
    has_host = has_slash and (re.search(r"[.:]", first) or first.lower() == "localhost")
    host, path = (first.lower(), rest) if has_host else (DOCKER_HUB, name)
    repository, has_tag, tag = path.partition(":")

    is_valid = (
        len(plain) <= MAX_CHARACTERS
        and _HOST.fullmatch(host)
        and all(map(_COMPONENT.fullmatch, repository.split("/")))
        and (not has_tag or _TAG.fullmatch(tag))
        and ("@" not in plain or _DIGEST.fullmatch(digest))
    )
    if not is_valid:
        cause = "Its name must be in lower case." if repository != repository.lower() else ""
        # What comes before an @ could be a password.
        shown = quoted(plain if "@sha256" in plain else plain.rpartition("@")[2])
        message = f"{shown} is not an image's reference, like python:3.13 or ghcr.io/acme/api:1.2. {cause}"
        raise ApiError("invalid", message.strip(), field="reference")

    host = _canonical(host)
    if host == DOCKER_HUB and "/" not in repository:
        repository = f"library/{repository}"
    return Reference(host, repository, tag or ("" if digest else "latest"), digest)


def clean_host(text: str) -> str:
    """Takes a registry as `docker login` does, so `https://index.docker.io/v1/` is Docker Hub."""
    host = re.sub(r"^https?://", "", trim_pasted(text).lower()).partition("/")[0]
    if not _HOST.fullmatch(host):
        message = f"{quoted(host.rpartition('@')[2])} is not a registry's address, like ghcr.io or docker.io."
        raise ApiError("invalid", message, field="host")
    return _canonical(host)


def _canonical(host: str) -> str:
    host = host.removesuffix(":443")
    return DOCKER_HUB if host in _HUB_NAMES else host
