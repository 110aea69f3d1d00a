"""The user, folder, shell and variables that a command or a file operation gets unless it names its own."""

import os
from typing import Any

from .accounts import Account, accounts, find_account
from .layout import FALLBACK_SHELL, STANDARD_PATH

BASH = "/bin/bash"

_VARIABLES = {
    "LANG": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
    # Python buffers its output when writing to a pipe, which would delay lines for whoever is watching.
    "PYTHONUNBUFFERED": "1",
}


class Defaults:
    def __init__(self) -> None:
        self.is_default_image = True
        # The variables that point programs to the certificate authorities.
        self.certificate_variables: dict[str, str] = {}
        self.variables: dict[str, str] = {}
        self.user = "root"
        self.workdir = "/workspace"
        self.always_reads_profile = False

    def take(self, environment: dict[str, Any]) -> None:
        for name in ("variables", "user", "workdir", "always_reads_profile"):
            setattr(self, name, environment[name])

    def account(self, user: str = "") -> Account:
        return find_account(user or self.user)

    def shell(self) -> str:
        if self.is_default_image:
            return BASH
        return next((path for path in (BASH, "/bin/sh") if os.path.exists(path)), FALLBACK_SHELL)

    def environment_of(self, user: Account, cwd: str) -> dict[str, str]:
        return {
            **_VARIABLES,
            **self.certificate_variables,
            "PATH": f"{user.home.rstrip('/')}/.local/bin:{STANDARD_PATH}",
            "HOME": user.home,
            "USER": user.name,
            "LOGNAME": user.name,
            "SHELL": user.shell or self.shell(),
            **self.variables,
            "PWD": cwd,
        }


DEFAULTS = Defaults()


def absolute(path: str, user: str = "") -> str:
    """Expands `~`, and resolves a relative path from the working folder.

    As in a shell, `~name` is an ordinary file name if there is no such user.
    """
    first, _, rest = path.partition("/")
    if first == "~":
        path = f"{DEFAULTS.account(user).home}/{rest}"
    elif first.startswith("~"):
        path = next((f"{each.home}/{rest}" for each in accounts() if each.name == first[1:]), path)
    return "/" + os.path.normpath(os.path.join(DEFAULTS.workdir, path)).lstrip("/")
