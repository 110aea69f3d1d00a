"""Labels, which finance uses to allocate the cost of sandboxes."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from django.db.models import Q

from common.errors import ApiError, quoted

MAX_LABELS = 20
MAX_VALUE_CHARACTERS = 100

_NAME = re.compile(r"[^\W\d][\w.-]{0,62}")


def clean_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """Normalizes spellings that look the same, so that their costs add up under one label."""
    if len(labels) > MAX_LABELS:
        raise ApiError("invalid", f"A sandbox has at most {MAX_LABELS} labels.", field="labels")

    cleaned = {_tidy(name).lower(): _tidy(value) for name, value in labels.items()}
    if len(cleaned) < len(labels):
        message = "A label's name is given twice. Capitals and spaces do not tell names apart."
        raise ApiError("invalid", message, field="labels")

    for name, value in cleaned.items():
        if not _NAME.fullmatch(name) or not 0 < len(value) <= MAX_VALUE_CHARACTERS or not value.isprintable():
            message = (
                f"{quoted(f'{name}={value}')} cannot be a label. Write one like team=web: "
                f"a word, and up to {MAX_VALUE_CHARACTERS} characters."
            )
            raise ApiError("invalid", message, field="labels")
    return cleaned


def having_labels(pairs: Sequence[str]) -> Q:
    """Matches the sandboxes that have every one of these labels, each written like team=web."""
    if len(pairs) > MAX_LABELS:
        raise ApiError("invalid", f"A sandbox has at most {MAX_LABELS} labels.", field="label")
    return Q(*(Q(labels__contains=clean_labels(dict([pair.partition("=")[::2]]))) for pair in pairs))


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))
