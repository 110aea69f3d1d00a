"""Merges what the image, the Features and devcontainer.json ask for into a sandbox's settings."""

import posixpath
import re
import shlex
from typing import Any

from common.names import printable
from hypervisor.agent.layout import TOOLS
from sandboxes.devcontainers.documents import Command, Configuration, Metadata, OneCommand
from sandboxes.images.documents import image_error

WORKSPACE = "/workspace"
MAX_SCRIPT_BYTES = 100_000
MAX_NOTES = MAX_PORTS = 100

_HOOKS = {
    "create": ("on_create_command", "update_content_command", "post_create_command"),
    # Nothing attaches to a sandbox as an editor does to a container, so that command runs at each start.
    "start": ("post_start_command", "post_attach_command"),
}
_NOT_HONOURED = {
    "initializeCommand": "It is meant for your own computer, so it does not run.",
    "mounts": "Nothing of your computer can be mounted. Use a drive for what should outlast the sandbox.",
    "workspaceMount": "The repository is cloned into /workspace.",
    "runArgs": "A sandbox is not started by Docker. Its size and its network are options of the sandbox.",
    "hostRequirements": "The sandbox has the size that you choose.",
    "customizations": "An editor's settings and extensions are left to your editor.",
    "secrets": "Give their values as the sandbox's variables.",
}


class Substitutions:
    """Replaces `${…}` in the strings of a document. One that is not known stays, as it may be a shell's."""

    def __init__(self, repo_url: str, notes: list[str]) -> None:
        self.repository_name = repo_url.rpartition("/")[2]
        self._notes = notes

    def applied_to(self, document: Any, container_env: dict[str, str] | None = None) -> Any:
        if isinstance(document, str):
            return re.sub(r"\$\{([^{}]*)\}", lambda match: self._value(match, container_env), document)
        if isinstance(document, list):
            return [self.applied_to(each, container_env) for each in document]
        if isinstance(document, dict):
            return {key: self.applied_to(each, container_env) for key, each in document.items()}
        return document

    def _value(self, match: re.Match[str], container_env: dict[str, str] | None) -> str:
        kind, name, default = [*match[1].split(":", 2), "", ""][:3]
        if kind in ("localEnv", "env") and name:
            self._notes.append(
                f"${{{kind}:{name}}}: Your computer's variables are not known, so it is {default!r}."
            )
            return default
        if kind == "containerEnv" and container_env is not None:
            return container_env.get(name, default)
        folders = dict.fromkeys(("localWorkspaceFolder", "containerWorkspaceFolder"), WORKSPACE)
        names = ("localWorkspaceFolderBasename", "containerWorkspaceFolderBasename", "devcontainerId")
        return (folders | dict.fromkeys(names, self.repository_name)).get(match[1], match[0])


def workdir_of(configuration: Configuration, repository_name: str) -> tuple[str, str]:
    """Returns where commands run, and the folder at which the configuration expects the repository."""
    usual = f"/workspaces/{repository_name}"
    folder = posixpath.normpath(posixpath.join(usual, configuration.workspace_folder or "."))
    for root in (usual, WORKSPACE):
        if f"{folder}/".startswith(f"{root}/"):
            return WORKSPACE + folder.removeprefix(root), usual
    return WORKSPACE, folder


def settings_of(
    parts: list[Metadata],
    configuration: Configuration,
    *,
    expected_at: str,
    has_docker: bool,
    notes: list[str],
) -> dict[str, Any]:
    """Returns an image's `devcontainer`. `parts` ends with the configuration."""
    scripts = {purpose: _script(parts, hooks) for purpose, hooks in _HOOKS.items()}
    scripts["entrypoints"] = _entrypoints(parts, expected_at)
    ports = _ports(parts, configuration, notes)
    for part in parts:
        whose = f" of {part.id}" if part.id else ""
        # A Feature's wishes for an editor are so common that a note about each would hide the others.
        asked = (name for name, value in (part.model_extra or {}).items() if value and name in _NOT_HONOURED)
        notes += [
            f"{name}{whose}: {_NOT_HONOURED[name]}"
            for name in asked
            if part is configuration or name == "mounts"
        ]
    if (configuration.model_extra or {}).get("overrideCommand") is False:
        notes.append("overrideCommand: The image's own command does not run. Put it in postStartCommand.")

    return {
        "scripts": {purpose: script for purpose, script in scripts.items() if script},
        "ports": ports[:MAX_PORTS],
        "has_docker": has_docker,
        "notes": [printable(note)[:300] for note in dict.fromkeys(notes)][:MAX_NOTES],
    }


def _script(parts: list[Metadata], hooks: tuple[str, ...]) -> dict[str, str] | None:
    """A command that fails keeps the later ones from running."""
    commands = [(hook, command) for hook in hooks for part in parts if (command := getattr(part, hook))]
    lines = [f"{_line(command)} || exit" for _, command in commands]
    shown = [f"{_shown(command)}  # {Metadata.model_fields[hook].alias}" for hook, command in commands]
    return _as_script(lines, shown)


def _line(command: Command) -> str:
    if not isinstance(command, dict):
        return shlex.join(["/bin/sh", "-c", command] if isinstance(command, str) else command or ["true"])
    started = "".join(f'{_line(each)} & pids="$pids $!"; ' for each in command.values())
    return f"( pids=; {started}status=0; for pid in $pids; do wait $pid || status=$?; done; exit $status )"


def _shown(command: OneCommand | dict[str, OneCommand]) -> str:
    if isinstance(command, dict):
        return " & ".join(map(_shown, command.values()))
    return command if isinstance(command, str) else shlex.join(command)


def _entrypoints(parts: list[Metadata], expected_at: str) -> dict[str, str] | None:
    """Docker would mount the repository at `expected_at`, and scripts often spell that out."""
    link, parent = shlex.quote(expected_at), shlex.quote(posixpath.dirname(expected_at))
    entrypoints = [part.entrypoint for part in parts if part.entrypoint]
    linking = (
        f"mkdir -p {parent}; [ ! -d {link} ] || rm -d {link} 2> /dev/null; "
        f"[ -e {link} ] || ln -s {WORKSPACE} {link}"
    )
    return _as_script(
        [f"(PATH={TOOLS}; {linking})", *map(_line, entrypoints)], [*entrypoints, f"ln -s {WORKSPACE} {link}"]
    )


def _as_script(lines: list[str], shown: list[str]) -> dict[str, str] | None:
    if len((text := "\n".join(lines)).encode()) > MAX_SCRIPT_BYTES:
        raise image_error(
            f"The lifecycle commands have over {MAX_SCRIPT_BYTES:,} bytes. Put them in a script."
        )
    return {"text": text, "shown_as": "\n".join(shown)} if lines else None


def _ports(parts: list[Metadata], configuration: Configuration, notes: list[str]) -> list[int]:
    published = (
        configuration.app_port if isinstance(configuration.app_port, list) else [configuration.app_port]
    )
    wanted = [str(port) for part in parts for port in part.forward_ports]
    ports = []
    for text in [*wanted, *(str(port).rpartition(":")[2] for port in published)]:
        match = re.fullmatch(r"(?:localhost:|127\.0\.0\.1:)?([0-9]{1,5})(?:/tcp)?", text)
        if match and 0 < int(match[1]) < 65536:
            ports.append(int(match[1]))
        else:
            notes.append(
                f"forwardPorts: {text} is not a TCP port of the sandbox itself, so it is not forwarded."
            )
    return list(dict.fromkeys(ports))
