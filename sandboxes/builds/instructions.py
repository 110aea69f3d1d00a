"""What each instruction does to the stage that it is in: it changes a setting, or it adds a step."""

import copy
import csv
import posixpath
import re
from collections.abc import Callable, Mapping
from typing import Any

from e2b_dockerfile_utils import DockerfileHeredoc, chomp_heredoc_content, parse_heredoc

from common.errors import quoted
from hypervisor.agent.layout import STANDARD_PATH
from hypervisor.protocol.messages import Layer
from sandboxes.builds.dockerfile import Instruction, InstructionError
from sandboxes.builds.steps import Read, Step
from sandboxes.builds.trees import FileTree
from sandboxes.images.documents import Content

# A build gets these without declaring them.
_PROXY_ARGUMENT = re.compile(r"(https?|ftp|no|all)_proxy", re.IGNORECASE)
_GIT_SOURCE = re.compile(r"git@|(git|ssh)://|https?://\S+\.git(#|$)")
_MOUNT_NAMES = {"dst": "target", "destination": "target", "src": "source", "readwrite": "rw"}

# Finds what `--from` names. Without a name, that is the context.
FindSource = Callable[[str], FileTree | list[Layer]]


class StagePlan:
    """The settings of a stage so far, and the steps that have yet to run on top of `layers`."""

    def __init__(
        self, base: Content, find_source: FindSource, *, given: Mapping[str, str], declared: Mapping[str, str]
    ) -> None:
        """`given` has the build's arguments, and `declared` those that have a value before the first FROM."""
        self.layers, self.config = base.layers, copy.deepcopy(base.config)
        self.steps: list[Step] = []
        self.env = {"PATH": STANDARD_PATH} | dict(
            each.partition("=")[::2] for each in self.config.get("Env", ())
        )
        self._find_source, self._given, self._declared = find_source, given, declared
        self._arguments: dict[str, str] = {}

    @property
    def variables(self) -> dict[str, str]:
        return self._arguments | self.env

    @property
    def workdir(self) -> str:
        return str(self.config.get("WorkingDir") or "/")

    def content(self, layers: list[Layer]) -> Content:
        return Content(layers, self.config | {"Env": [f"{name}={value}" for name, value in self.env.items()]})

    def apply(self, instruction: Instruction) -> None:
        """A sandbox has no main process, so CMD, ENTRYPOINT, EXPOSE, VOLUME and their like change nothing."""
        words, variables = instruction.parsed.args, self.variables
        match instruction.name:
            case "ARG":
                declare(
                    instruction, self._arguments, {**self._declared, **self._given}, self.env, self._given
                )
            case "ENV":
                self.env |= _pairs(instruction, variables)
            case "LABEL":
                self.config["Labels"] = self.config.get("Labels", {}) | _pairs(instruction, variables)
            case "USER":
                self.config["User"] = instruction.expand(words[0], variables)
            case "SHELL":
                self.config["Shell"] = words
            case "ONBUILD":
                trigger = instruction.parsed.original.strip()[len("ONBUILD") :].strip()
                self.config["OnBuild"] = [*self.config.get("OnBuild", ()), trigger]
            case "WORKDIR":
                self.config["WorkingDir"] = (
                    self._absolute(instruction.expand(words[0], variables)).rstrip("/") or "/"
                )
                self._add(
                    instruction,
                    {"kind": "workdir", "path": self.workdir, "user": self.config.get("User", "")},
                )
            case "RUN":
                self._run(instruction)
            case "COPY" | "ADD":
                self._copy(instruction)

    def _add(self, instruction: Instruction, action: dict[str, Any], **options: Any) -> None:
        self.steps.append(
            Step(instruction.place, " ".join(instruction.parsed.original.split()), action, **options)
        )

    def _absolute(self, path: str) -> str:
        """A path that names a folder keeps its last slash."""
        normal = "/" + posixpath.normpath(posixpath.join(self.workdir, path)).lstrip("/")
        return f"{normal.rstrip('/')}/" if path in ("", ".") or path.endswith(("/", "/.")) else normal

    def _run(self, instruction: Instruction) -> None:
        if (network := instruction.flag("network", self.variables)) not in ("", "default", "host", "none"):
            raise InstructionError(f"RUN --network={quoted(network)} is not supported.")
        reads: list[Read] = []
        mounts = [self._mount(instruction, text, reads) for text in instruction.flags("mount")]
        proxies = {name: value for name, value in self._given.items() if _PROXY_ARGUMENT.fullmatch(name)}
        action = {
            "kind": "run",
            **self._command(instruction),
            "env": proxies | self.variables,
            "cwd": self.workdir,
            "user": self.config.get("User", ""),
            "mounts": list(filter(None, mounts)),
            "has_network": network != "none",
        }
        self._add(instruction, action, reads=reads)

    def _command(self, instruction: Instruction) -> dict[str, Any]:
        parsed = instruction.parsed
        if parsed.json:
            return {"argv": parsed.args}
        line = parsed.args[0]
        if parsed.heredocs and len(line.split()) == 1 and parse_heredoc(line):
            # The heredoc is the whole script.
            if (line := _text_of(parsed.heredocs[0])).startswith("#!"):
                return {"argv": None, "script": line}
        else:
            line += "".join(f"\n{heredoc.content}{heredoc.name}" for heredoc in parsed.heredocs)
        return {"argv": [*(self.config.get("Shell") or ("/bin/sh", "-c")), line]}

    def _mount(self, instruction: Instruction, text: str, reads: list[Read]) -> dict[str, Any] | None:
        pairs = (
            each.partition("=") for each in next(csv.reader([instruction.expand(text, self.variables)]), ())
        )
        options = {
            _MOUNT_NAMES.get(key.lower(), key.lower()): value if has else "true" for key, has, value in pairs
        }
        kind = options.get("type", "bind")
        if kind in ("secret", "ssh") and options.get("required", "false") == "false":
            # As in Docker, an optional secret that was not given is simply absent.
            return None
        if kind not in ("bind", "cache", "tmpfs") or (kind == "cache" and "from" in options):
            raise InstructionError(f"RUN --mount={quoted(text)} is not supported.")
        if not options.get("target"):
            raise InstructionError("RUN --mount needs a target.")

        mount = {"type": kind, "target": self._absolute(options["target"]).rstrip("/") or "/"}
        if mount["target"] == "/":
            raise InstructionError(
                "RUN --mount cannot cover the root folder. Give another target, or a WORKDIR."
            )
        if kind == "bind":
            reads.append(
                Read(self._find_source(options.get("from", "")), [path := options.get("source", ".")])
            )
            return mount | {
                "source": len(reads) - 1,
                "path": path,
                "is_writable": options.get("rw") == "true",
            }
        owner = {name: _number(options.get(name, "0"), 10, f"--mount's {name}") for name in ("uid", "gid")}
        mode = _number(options.get("mode", "755"), 8, "--mount's mode")
        return mount | owner | {"id": options.get("id", mount["target"]), "mode": mode}

    def _copy(self, instruction: Instruction) -> None:
        parsed, variables = instruction.parsed, self.variables
        *words, target = parsed.args
        names = [
            instruction.expand(word, variables)
            for word in words
            if not (parsed.heredocs and parse_heredoc(word))
        ]
        urls = [name for name in names if instruction.name == "ADD" and re.match(r"https?://", name)]
        patterns = [name for name in names if name not in urls]
        if instruction.name == "ADD" and any(map(_GIT_SOURCE.match, names)):
            raise InstructionError("ADD of a git repository is not supported. Use RUN git clone.")
        if urls and instruction.flags("unpack") not in ([], ["false"]):
            raise InstructionError("ADD --unpack of a download is not supported. Use RUN tar.")

        chmod, checksum = instruction.flag("chmod", variables), instruction.flag("checksum", variables)
        action = {
            "kind": "copy",
            "source": 0 if patterns else None,
            "patterns": patterns,
            "urls": urls,
            "texts": [(each.name, _expanded(instruction, each, variables)) for each in parsed.heredocs],
            "target": self._absolute(instruction.expand(target, variables)),
            "chown": instruction.flag("chown", variables),
            "chmod": _number(chmod, 8, "--chmod") if chmod else None,
            "checksum": checksum,
            "unpacks": instruction.name == "ADD" and instruction.flags("unpack") != ["false"],
        }
        reads = [Read(self._find_source(instruction.flag("from", variables)), patterns)] if patterns else []
        self._add(instruction, action, reads=reads, is_cacheable=bool(checksum) or not urls)


def declare(
    instruction: Instruction,
    arguments: dict[str, str],
    inherited: Mapping[str, str],
    env: Mapping[str, str],
    given: Mapping[str, str],
) -> None:
    """Carries out an ARG. A value that was given comes first, then its own default, and then one from before FROM."""
    for word in instruction.parsed.args:
        name, has_default, default = word.partition("=")
        if has_default and name not in given:
            arguments[name] = instruction.expand(default, {**arguments, **env})
        elif name in inherited:
            arguments[name] = inherited[name]


def _pairs(instruction: Instruction, variables: Mapping[str, str]) -> dict[str, str]:
    words = [instruction.expand(word, variables) for word in instruction.parsed.args]
    if not all(words[::3]):
        raise InstructionError(f"{instruction.name} needs a name before each value.")
    return dict(zip(words[::3], words[1::3], strict=True))


def _text_of(heredoc: DockerfileHeredoc) -> str:
    return chomp_heredoc_content(heredoc.content) if heredoc.chomp else heredoc.content


def _expanded(instruction: Instruction, heredoc: DockerfileHeredoc, variables: Mapping[str, str]) -> str:
    return (
        instruction.expand(_text_of(heredoc), variables, keeps_quotes=True)
        if heredoc.expand
        else _text_of(heredoc)
    )


def _number(text: str, base: int, what: str) -> int:
    if not re.fullmatch(r"[0-7]{1,5}" if base == 8 else r"[0-9]{1,5}", text):
        raise InstructionError(
            f"{what} must be {'an octal' if base == 8 else 'a'} number, and not {quoted(text)}."
        )
    return int(text, base)
