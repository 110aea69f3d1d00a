"""A preview's address. Each preview has a host name, and so an origin, of its own."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit
from uuid import UUID

from django.conf import settings

# A share link has its secret in this parameter.
LINK_PARAMETER = "sandglass_link"
LINK_PREFIX = "sglink_"

_HOST = re.compile(
    r"([1-9][0-9]{0,4})-([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\.([^:]+?)\.?(?::[0-9]+)?"
)
_HOST_HEADER = re.compile(rb"\nhost:[ \t]*(\S+)", re.IGNORECASE)


class Address(NamedTuple):
    sandbox_id: UUID
    port: int

    @classmethod
    def of_host(cls, host: str) -> "Address | None":
        found = _HOST.fullmatch(host.lower())
        return cls(UUID(found[2]), int(found[1])) if found and found[3] == settings.PREVIEW_DOMAIN else None

    @property
    def origin(self) -> str:
        """Previews share the portal's scheme and port."""
        portal = urlsplit(settings.PUBLIC_URL)
        is_usual = portal.port in (None, 443 if portal.scheme == "https" else 80)
        port = "" if is_usual else f":{portal.port}"
        return f"{portal.scheme}://{self.port}-{self.sandbox_id}.{settings.PREVIEW_DOMAIN}{port}"

    @property
    def url(self) -> str:
        return f"{self.origin}/"

    def link(self, secret: str) -> str:
        return f"{self.url}?{LINK_PARAMETER}={secret}"


def is_for_a_preview(head: bytes) -> bool:
    """Takes the head of an HTTP request."""
    host = _HOST_HEADER.search(head)
    return bool(host and Address.of_host(host[1].decode("latin-1")))
