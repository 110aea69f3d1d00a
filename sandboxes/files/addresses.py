"""Reads the path in a page's address, and writes the paths that pages link to."""

import posixpath
from datetime import UTC, datetime
from typing import Any, TypedDict
from urllib.parse import quote

from common.errors import ApiError
from sandboxes.access import find_sandbox, find_sandbox_for_use
from sandboxes.files import actions
from sandboxes.files.checks import printable_path
from sandboxes.files.forms import (
    ChunkForm,
    PathForm,
)
from sandboxes.models import Sandbox
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.web.forms import query_values
from workspaces.web.pages import PageRequest


class Target(TypedDict):
    """The arguments that every file action takes."""

    actor: Actor
    sandbox: Sandbox
    path: str


def read_address(
    request: PageRequest,
    sandbox: str,
    form: type[PathForm] = PathForm,
    ability: Ability = Ability.USE_SANDBOXES,
) -> tuple[Target, dict[str, Any]]:
    """Checks the role, and returns the file or folder that the address names, with all of its parameters."""
    find = find_sandbox_for_use if form is ChunkForm else find_sandbox
    actor, found = request.actor, find(request.actor, sandbox)
    actor.require(ability)
    query = query_values(request, form)
    return Target(
        actor=actor, sandbox=found, path=absolute_path(actor, found, found.disk.workdir, query["path"])
    ), query


def absolute_path(actor: Actor, sandbox: Sandbox, folder: str, path: str) -> str:
    first, _, rest = path.partition("/")
    if first.startswith("~"):
        # Only the sandbox knows its users' homes. It looks for any other name with a tilde in its working folder.
        try:
            home = actions.describe(actor=actor, sandbox=sandbox, path=first, limit=0).path
            path = path if home == posixpath.join(sandbox.disk.workdir, first) else f"{home}/{rest}"
        except ApiError as error:
            if error.code != "not_found" or first == "~":
                raise
    return posixpath.normpath(posixpath.join(folder, path))


def describe_entry(folder: str, entry: actions.Entry) -> dict[str, Any]:
    return vars(entry) | {
        "name": printable_path(entry.name),
        "target": printable_path(entry.target or "")[:200],
        "path": quote_path(posixpath.join(folder, entry.name)),
        "modified": datetime.fromtimestamp(entry.modified, UTC),
    }


def quote_path(path: str) -> str:
    try:
        return quote(path, errors="surrogateescape")
    except UnicodeEncodeError:
        return quote(path, errors="replace")
