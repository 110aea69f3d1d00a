"""The fonts of a statement, and which characters they have."""

import functools
from pathlib import Path

from django.conf import settings

# Inter comes in a file for each group of scripts. The first is the main font, and the others fill its gaps.
_SCRIPTS = ("latin", "latin-ext", "vietnamese", "cyrillic", "cyrillic-ext", "greek")


def font_files(*, is_bold: bool) -> list[Path]:
    weight = 600 if is_bold else 400
    own = [settings.ASSETS / f"static/vendor/inter-{script}-{weight}.woff" for script in _SCRIPTS]
    return [*own, *map(Path, filter(None, [settings.PDF_FONT]))]


@functools.cache
def characters_in(file: Path) -> frozenset[str]:
    from fontTools.ttLib import TTFont

    with TTFont(file, fontNumber=0, lazy=True) as font:
        return frozenset(map(chr, font.getBestCmap()))


def missing_characters(text: str) -> set[str]:
    return set(text).difference("\n", *map(characters_in, font_files(is_bold=False)))
