"""Reads email addresses as people paste them: from a mail header, a spreadsheet or a chat."""

import re
import unicodedata
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from common.errors import ApiError, quoted
from workspaces.models import SERVICE_DOMAIN

MAX_CHARACTERS = 100_000

_QUOTED_NAME = re.compile(r'"[^"\n]{0,200}"[ \t]{0,9}(?=<)')
_SEPARATORS = re.compile(r"[\s,;:|<>()\[\]\"“”、，；]+")
_ADDRESS_WITHOUT_AT = re.compile(r"[\w.+-]{1,254}\.[a-z]{2,24}")


class Addresses(NamedTuple):
    found: list[str]
    # Lines without an address, such as a heading, and words that look like an address without its @.
    passed_over: list[str]


def clean_email(text: str) -> str:
    address = text.strip().lower()
    try:
        validate_email(address)
    except (ValidationError, UnicodeError):
        address = ""
    if not 0 < len(address) <= 254 or not address.isprintable():
        raise ApiError("invalid", f"{quoted(text)} is not an email address.", field="email")
    return address


def clean_personal_email(text: str) -> str:
    if (address := clean_email(text)).endswith(SERVICE_DOMAIN):
        raise ApiError(
            "invalid", f"{address} is the address of a service account, not of a person.", field="email"
        )
    return address


def parse_addresses(text: str) -> Addresses:
    """One invalid address fails the whole list, so that nobody is left out unnoticed."""
    if len(text) > MAX_CHARACTERS:
        raise ApiError("too_large", f"A list has at most {MAX_CHARACTERS:,} characters.", field="email")

    found: list[str] = []
    passed_over: list[str] = []
    visible = "".join(character for character in text if unicodedata.category(character) != "Cf")
    for line in filter(str.strip, visible.splitlines()):
        words = [word.strip("'‘’`*.") for word in _SEPARATORS.split(_QUOTED_NAME.sub(" ", line))]
        found += [clean_personal_email(word) for word in words if "@" in word]
        if "@" not in line:
            passed_over.append(line.strip())
        elif "<" not in line:
            passed_over += [word for word in words if _ADDRESS_WITHOUT_AT.fullmatch(word)]
    return Addresses(list(dict.fromkeys(found)), [text[:100] for text in passed_over[:20]])
