"""Labels, by which finance tells whose cost a sandbox is."""

import re
import unicodedata
from collections.abc import Mapping

from common.refusals import Refusal, quoted

MAX_LABELS = 20
MAX_VALUE_CHARACTERS = 100

_NAME = re.compile(r"[^\W\d][\w.-]{0,62}")


def clean_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """Spellings that look the same are made the same, so that their costs add up in one place."""
    if len(labels) > MAX_LABELS:
        raise Refusal("invalid", f"A sandbox has at most {MAX_LABELS} labels.", field="labels")

    cleaned = {_tidy(name).lower(): _tidy(value) for name, value in labels.items()}
    for name, value in cleaned.items():
        if not _NAME.fullmatch(name) or not 0 < len(value) <= MAX_VALUE_CHARACTERS or not value.isprintable():
            message = (
                f"{quoted(f'{name}={value}')} cannot be a label. Write one like team=web: "
                f"a word, and up to {MAX_VALUE_CHARACTERS} characters."
            )
            raise Refusal("invalid", message, field="labels")
    return cleaned


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))
