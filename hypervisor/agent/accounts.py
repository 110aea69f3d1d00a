"""The guest's users and groups.

The files are parsed here. The `pwd` module would load the image's libraries, which may not suit the agent's libc.
"""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from .errors import RequestError
from .paths import locate

MAX_FILE_BYTES = 4 * 2**20
MAX_ID = 65535


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    home: str
    # Empty for a user whom /etc/passwd does not list.
    shell: str = ""


def accounts() -> Iterator[Account]:
    for name, _, uid, gid, _, home, shell in _rows("/etc/passwd", 7):
        if uid.isdecimal() and gid.isdecimal():
            yield Account(name, int(uid), int(gid), home or "/", shell)
    yield Account("root", 0, 0, "/root")


def find_account(text: str) -> Account:
    """Reads `user` or `user:group`, by name or number. As in Docker, a number needs no entry in /etc/passwd."""
    user, _, group = text.partition(":")
    found = next((each for each in accounts() if user in (each.name, str(each.uid))), None)
    if found is None and _is_id(user):
        found = Account(user, int(user), 0, "/")
    if found is None:
        people = dict.fromkeys(each.name for each in accounts() if each.uid == 0 or 1000 <= each.uid < 60000)
        raise RequestError(f"The sandbox has no user {user!r}. It has {', '.join(list(people)[:10])}.")
    return found._replace(gid=_find_group(group)) if group else found


def groups_of(account: Account) -> dict[int, str]:
    """Returns the name of each of the user's groups, by its id."""
    named = {
        int(gid): name
        for name, _, gid, members in _rows("/etc/group", 4)
        if gid.isdecimal() and (account.name in members.split(",") or int(gid) == account.gid)
    }
    return {account.gid: ""} | named


def read_text(path: str) -> str:
    """Returns nothing for a file that is missing or is not an ordinary file."""
    with contextlib.suppress(OSError), locate(path) as found, found.open() as file:
        return os.fsdecode(file.read(MAX_FILE_BYTES))
    return ""


def _find_group(group: str) -> int:
    for name, _, gid, _ in _rows("/etc/group", 4):
        if name == group and gid.isdecimal():
            return int(gid)
    if _is_id(group):
        return int(group)
    raise RequestError(f"The sandbox has no group {group!r}.")


def _is_id(text: str) -> bool:
    return text.isdecimal() and len(text) < 10 and int(text) <= MAX_ID


def _rows(path: str, width: int) -> Iterator[list[str]]:
    return (row for line in read_text(path).splitlines() if len(row := line.split(":")) == width)
