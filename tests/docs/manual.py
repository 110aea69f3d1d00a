"""Parses the manual's pages into code blocks, commands, links and anchors."""

import re
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]

# The language of a fence says how its contents are tested.
LANGUAGES = {
    "sh": "Commands. Each has to succeed.",
    "console": "Commands after `$ `, each followed by all that it prints. `…` stands for text that varies. "
    "A command may fail only if the next one is `echo $?`.",
    "python": "A whole program, which has to succeed.",
    "output": "All that the Python program before it prints, with `…` as in `console`.",
    "json": "A document, which has to parse.",
    "text": "A diagram, a synopsis or a message. It may not hold a command.",
}


@dataclass
class Block:
    language: str | None  # None for an indented block
    text: str
    line: int


@dataclass
class Example:
    """One shell command, or one Python program."""

    language: str
    text: str
    line: int
    shown_output: str | None = None
    may_fail: bool = False


class Page:
    def __init__(self, name, source=None):
        self.name, self.path = name, ROOT / name
        self._source = source

    def __str__(self):
        return self.name

    @cached_property
    def _tokens(self):
        return MarkdownIt("commonmark").enable("table").parse(self._source or self.path.read_text())

    @property
    def blocks(self):
        return [
            Block(token.info if token.type == "fence" else None, token.content, token.map[0] + 1)
            for token in self._tokens
            if token.type in ("fence", "code_block")
        ]

    @property
    def links(self):
        inline = [child for token in self._tokens for child in token.children or []]
        return [target for token in inline if (target := token.attrGet("href") or token.attrGet("src"))]

    @property
    def anchors(self):
        """As GitHub and Gitea derive them from the headings."""
        anchors = []
        for opening, heading in zip(self._tokens, self._tokens[1:], strict=False):
            if opening.type == "heading_open":
                title = "".join(child.content for child in heading.children)
                anchor = first = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
                repeats = 0
                while anchor in anchors:
                    repeats += 1
                    anchor = f"{first}-{repeats}"
                anchors.append(anchor)
        return anchors

    @property
    def examples(self):
        examples = []
        for block in self.blocks:
            if block.language == "sh":
                examples += _shell_commands(block)
            elif block.language == "console":
                examples += _console_commands(block)
            elif block.language == "python":
                examples.append(Example("python", block.text, block.line))
            elif block.language == "output":
                assert examples[-1].language == "python", f"{self}:{block.line} follows no program."
                examples[-1].shown_output = block.text
        return examples


def all_pages():
    paths = [*ROOT.glob("*.md"), ROOT / "client/README.md", *ROOT.glob("docs/**/*.md")]
    return [Page(str(path.relative_to(ROOT))) for path in sorted(paths)]


def follows(name):
    """Marks the test that runs a page's examples, and gives that test the page as `page`."""
    return pytest.mark.parametrize("page", [Page(name)], ids=str)


def matches(shown, printed):
    """Spacing is ignored. `…` stands for any text in a line, or alone on a line for any number of lines."""
    pattern = "".join(
        r"(?:.*\n)*" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + r"\n"
        for line in _plain_lines(shown)
    )
    return bool(re.fullmatch(pattern, "".join(f"{line}\n" for line in _plain_lines(printed))))


def _plain_lines(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def _shell_commands(block):
    commands = []
    for number, line in enumerate(block.text.splitlines(), block.line + 1):
        if commands and not _is_complete(commands[-1].text):
            commands[-1].text += f"\n{line}"
        elif line.strip() and not line.startswith("#"):
            commands.append(Example("sh", line, number))
    return commands


def _console_commands(block):
    assert block.text.startswith("$ "), f"The console block at line {block.line} has to begin with `$ `."

    commands = []
    for number, line in enumerate(block.text.splitlines(), block.line + 1):
        if commands and not commands[-1].shown_output and not _is_complete(commands[-1].text):
            commands[-1].text += f"\n{line}"
        elif line.startswith("$ "):
            if line == "$ echo $?":
                commands[-1].may_fail = True
            commands.append(Example("sh", line[2:], number, shown_output=""))
        else:
            commands[-1].shown_output += f"{line}\n"
    return commands


def _is_complete(command):
    """Whether bash would run it without asking for another line."""
    parsed = subprocess.run(["bash", "-n"], input=command, capture_output=True, text=True, check=False)
    return not command.endswith("\\") and not parsed.stderr
