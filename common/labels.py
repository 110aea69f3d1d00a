"""Labels, which finance uses to allocate the cost of sandboxes."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from django.db.models import Q

from common.errors import ApiError, quoted

MAX_LABELS = 20
MAX_VALUE_CHARACTERS = 100

_NAME = re.compile(r"[^\W\d][\w.-]{0,62}")
# A value may have spaces, so a space or a semicolon ends a label only if another `name=` follows.
_SEPARATOR = re.compile(rf",|(?:; ?| )(?={_NAME.pattern} ?=)")


def clean_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """Normalizes spellings that look the same, so that their costs add up under one label."""
    if len(labels) > MAX_LABELS:
        raise ApiError("invalid", f"A sandbox has at most {MAX_LABELS} labels.", field="labels")

    cleaned = {_tidy(name).lower(): _tidy(value) for name, value in labels.items()}
    if len(cleaned) < len(labels):
        raise _repeated_name()

    for name, value in cleaned.items():
        if not _NAME.fullmatch(name) or not 0 < len(value) <= MAX_VALUE_CHARACTERS or not value.isprintable():
            message = (
                f"{quoted(f'{name}={value}')} cannot be a label. Write one like team=web: "
                f"a word, and up to {MAX_VALUE_CHARACTERS} characters."
            )
            raise ApiError("invalid", message, field="labels")
    return cleaned


def parse_labels(text: str) -> dict[str, str]:
    """Reads labels that were typed on one line, like `team=web, project=checkout`."""
    pairs = [pair.strip().partition("=") for pair in _SEPARATOR.split(_tidy(text)) if pair.strip()]
    for name, equals, _ in pairs:
        if not equals:
            message = (
                f"{quoted(name)} has no value. Write each label like team=web, with commas between labels."
            )
            raise ApiError("invalid", message, field="labels")

    labels = {name: value for name, _, value in pairs}
    if len(labels) < len(pairs):
        raise _repeated_name()
    return clean_labels(labels)


def format_labels(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in labels.items())


def parse_edited_labels(before: Mapping[str, str], text: str) -> dict[str, str]:
    """The API takes a value with a comma, which a typed list cannot hold. Such a label stays as it is shown."""
    kept = {}
    for name, value in before.items():
        if set(value) & set(",=") and f"{name}={value}" in text:
            kept[name], text = value, text.replace(f"{name}={value}", ",")
    return kept | parse_labels(text)


def parse_label(text: str) -> tuple[str, str]:
    """Reads one label, like team=web."""
    (label,) = clean_labels(dict([text.partition("=")[::2]])).items()
    return label


def clean_label_name(text: str, *, field: str = "labels") -> str:
    if not _NAME.fullmatch(name := _tidy(text).lower()):
        raise ApiError("invalid", f"{quoted(text)} cannot be a label's name, which is one word.", field=field)
    return name


def having_labels(pairs: Sequence[str]) -> Q:
    """Matches the sandboxes that have every one of these labels, each written like team=web."""
    if len(pairs) > MAX_LABELS:
        raise ApiError("invalid", f"A sandbox has at most {MAX_LABELS} labels.", field="label")
    return Q(*(Q(labels__contains=dict([parse_label(pair)])) for pair in pairs))


def _repeated_name() -> ApiError:
    message = "A label's name is given twice. Capitals and spaces do not tell names apart."
    return ApiError("invalid", message, field="labels")


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))
