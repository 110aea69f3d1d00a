"""Parses a Dockerfile into stages, and refuses what Sandglass cannot do before any step has run."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from e2b_dockerfile_utils import DockerfileInstruction, DockerfileSyntaxError, ShellLex, parse_dockerfile_ast

from common.errors import ApiError, quoted
from common.names import printable
from sandboxes.builds.trees import MAX_TEXT_BYTES
from sandboxes.images.documents import image_error

MAX_INSTRUCTIONS = 2000
MAX_STAGES = 100
MAX_EXPANDED_CHARACTERS = 128 * 1024

# `--link` only changes how Docker caches.
_FLAGS = {
    "ADD": {"chown", "chmod", "checksum", "link", "unpack"},
    "COPY": {"from", "chown", "chmod", "link"},
    "FROM": {"platform"},
    "HEALTHCHECK": {"interval", "timeout", "start-period", "start-interval", "retries"},
    "RUN": {"mount", "network"},
}
_LEAST_ARGUMENTS = {"ADD": 2, "COPY": 2, "CMD": 0, "ENTRYPOINT": 0, "ONBUILD": 0}
_SYNTAX = re.compile(r"\A(?:#.*\n)*?#\s*syntax\s*=\s*(\S+)", re.IGNORECASE)


class InstructionError(Exception):
    """The message is about one instruction, and `located` adds which."""


@dataclass
class Instruction:
    parsed: DockerfileInstruction
    escape: str
    # Such as "Line 7".
    place: str

    @property
    def name(self) -> str:
        return self.parsed.name

    def flags(self, name: str) -> list[str]:
        pairs = (flag.removeprefix("--").partition("=") for flag in self.parsed.flags)
        return [value if has_value else "true" for key, has_value, value in pairs if key == name]

    def flag(self, name: str, variables: Mapping[str, str]) -> str:
        return self.expand(values[-1], variables) if (values := self.flags(name)) else ""

    def expand(self, word: str, variables: Mapping[str, str], *, keeps_quotes: bool = False) -> str:
        lexer = ShellLex(self.escape, skip_process_quotes=keeps_quotes, env=variables, skip_unset_env=False)
        try:
            text = lexer.process_word(word)
        except ValueError as error:
            raise InstructionError(f"{printable(str(error))[-300:]}.") from None
        if len(text) > max(MAX_EXPANDED_CHARACTERS, 2 * len(word)):
            raise InstructionError(f"A value expands to over {MAX_EXPANDED_CHARACTERS:,} characters.")
        return text

    @contextlib.contextmanager
    def located(self) -> Iterator[None]:
        try:
            yield
        except InstructionError as error:
            raise image_error(f"{self.place}: {error}") from None
        except ApiError as error:
            if re.match(r"Line \d|ONBUILD", error.cause):
                raise
            raise ApiError(error.code, f"{self.place}: {error.message}") from None


@dataclass
class Stage:
    start: Instruction
    instructions: list[Instruction] = field(default_factory=list)

    @property
    def name(self) -> str:
        return "".join(self.start.parsed.args[2:]).lower()


@dataclass
class Dockerfile:
    # The ARG instructions before the first FROM.
    preamble: list[Instruction]
    stages: list[Stage]


def parse_dockerfile(text: str) -> Dockerfile:
    if len(text) > MAX_TEXT_BYTES:
        raise image_error(f"A Dockerfile has at most {MAX_TEXT_BYTES // 2**20} MiB.")
    if "\0" in text:
        raise image_error("The Dockerfile is not UTF-8 text. Save it as UTF-8.")
    # A heredoc would otherwise keep its carriage returns, and a shell would take them for a part of each command.
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    # Among line feeds, a lone carriage return is part of a command, such as one that strips them.
    if "\n" not in text:
        text = text.replace("\r", "\n")
    if (syntax := _SYNTAX.match(text)) and "docker/dockerfile" not in syntax[1]:
        raise image_error(
            f"Line {syntax[0].count(chr(10)) + 1}: The syntax {quoted(syntax[1])} is not supported."
        )

    found = Dockerfile([], [])
    for instruction in parse_instructions(text):
        with instruction.located():
            if instruction.name == "FROM":
                found.stages.append(_begin_stage(instruction, found.stages))
            elif found.stages:
                found.stages[-1].instructions.append(instruction)
            elif instruction.name == "ARG":
                found.preamble.append(instruction)
            else:
                raise InstructionError(f"{instruction.name} comes before the first FROM.")
    if not found.stages:
        raise image_error("The Dockerfile has no FROM.")
    return found


def parse_instructions(text: str, *, place: str = "") -> list[Instruction]:
    try:
        tree = parse_dockerfile_ast(text)
    except DockerfileSyntaxError as error:
        cause = printable(str(error).partition(": ")[2])[:300]
        raise image_error(f"{place or f'Line {error.line}'}: {cause[:1].upper()}{cause[1:]}.") from None
    if len(tree.instructions) > MAX_INSTRUCTIONS:
        raise image_error(f"A Dockerfile has at most {MAX_INSTRUCTIONS:,} instructions.")

    instructions = [
        Instruction(each, tree.escape_token, place or f"Line {each.start_line}") for each in tree.instructions
    ]
    for instruction in instructions:
        with instruction.located():
            _check(instruction.parsed)
    return instructions


def _check(parsed: DockerfileInstruction) -> None:
    for flag in parsed.flags:
        if (name := flag.removeprefix("--").partition("=")[0]) not in _FLAGS.get(parsed.name, ()):
            raise InstructionError(f"{parsed.name} --{printable(name)[:40]} is not supported.")
    if len(parsed.args) < _LEAST_ARGUMENTS.get(parsed.name, 1):
        raise InstructionError(f"{parsed.name} needs more arguments.")
    if parsed.name == "SHELL" and not parsed.json:
        raise InstructionError('SHELL takes a JSON list, like ["/bin/bash", "-c"].')


def _begin_stage(instruction: Instruction, earlier: list[Stage]) -> Stage:
    words, stage = instruction.parsed.args, Stage(instruction)
    if len(words) != 1 and (len(words) != 3 or words[1].upper() != "AS"):
        raise InstructionError("FROM takes an image, and then perhaps AS and a name.")
    if stage.name and stage.name in (each.name for each in earlier):
        raise InstructionError(f"There is already a stage named {quoted(stage.name)}.")
    if len(earlier) >= MAX_STAGES:
        raise InstructionError(f"A Dockerfile has at most {MAX_STAGES} stages.")
    return stage
