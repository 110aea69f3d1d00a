"""Validates names, which appear in URLs, on command lines and as host names."""

import re
from uuid import UUID

from common.errors import ApiError, quoted

_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def as_id(text: str) -> UUID | None:
    text = text.strip().lower()
    return UUID(text) if _ID.fullmatch(text) else None


def clean_name(text: str) -> str:
    name = text.strip().lower()
    if not is_name(name):
        raise ApiError(
            "invalid",
            f"{quoted(text)} cannot be a name. Use up to 63 letters, digits and inner hyphens, as in "
            "code-check.",
            field="name",
        )
    if as_id(name):
        raise ApiError("invalid", "A name cannot look like an id. Choose another.", field="name")
    return name


def clean_title(text: str) -> str:
    """Validates a display name, such as a token's, which never appears in a URL or a command."""
    title = text.strip()
    if not 0 < len(title) <= 100 or not title.isprintable():
        raise ApiError("invalid", "A name is one line of 1 to 100 characters.", field="name")
    return title


def printable(text: str, instead: str = " ") -> str:
    return "".join(character if character.isprintable() else instead for character in text)


def not_found_error(owner: object, kind: str, reference: str, *, listed_by: str = "") -> ApiError:
    return ApiError(
        "not_found",
        f"{owner} has no {kind} {quoted(reference)}.",
        api_advice=f"`sandglass {listed_by or f'{kind}s list'}` shows those it has.",
    )
