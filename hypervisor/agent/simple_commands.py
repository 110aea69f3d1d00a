"""Runs a simple shell line without the shell, which under gVisor takes longer to start than most programs do.

For a line that is only a program and plain words, `bash -c` does nothing but find the program and execute it. Any
other line, and any doubt, leaves the line to bash.
"""

import os
import re
import stat

SHELL = ["/bin/bash", "-c", "--"]

_WORDS = re.compile(r" *[\w./+-]+( +[\w./+,:=@%-]+)* *", re.ASCII)
# These change what bash does before it runs a line, or what it passes on.
_SHELL_VARIABLES = re.compile(
    r"BASH|COMP_|DIRSTACK|ENV$|EPOCH|EXECIGNORE|FUNCNAME|GROUPS|HISTCMD|IFS|LINENO|OLDPWD|OPT|POSIX|PPID|PS\d"
    r"|S?RANDOM|SECONDS|SHELLOPTS|SHLVL|SSH2?_CLIENT"
)
_KEYWORDS_AND_BUILTINS = frozenset(
    """
    . alias bg bind break builtin caller case cd command compgen complete compopt continue coproc declare dirs disown
    do done echo elif else enable esac eval exec exit export false fc fg fi for function getopts hash help history if
    in jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly return select set shift shopt
    source suspend test then time times trap true type typeset ulimit umask unalias unset until wait while
    """.split()  # noqa: SIM905
)
# Without arguments, these builtins do the same as their programs.
_AS_PROGRAMS = {"true": "/usr/bin/true", "false": "/usr/bin/false"}


def without_shell(
    argv: list[str], cwd: str, environment: dict[str, str]
) -> tuple[str, list[str], dict[str, str]] | None:
    """Returns the program, arguments and variables that bash would execute, or None if bash is needed."""
    if argv[:-1] != SHELL or not _WORDS.fullmatch(argv[-1]):
        return None
    if environment.get("PWD") != cwd or any(map(_SHELL_VARIABLES.match, environment)):
        return None

    words = argv[-1].split()
    if words[0] in _KEYWORDS_AND_BUILTINS:
        program = None if words[1:] else _AS_PROGRAMS.get(words[0])
    else:
        program = words[0] if "/" in words[0] else _on_path(words[0], environment["PATH"])
    return (program, words, environment | {"SHLVL": "0", "_": program}) if program else None


def _on_path(name: str, path: str) -> str | None:
    """Returns the first file of this name. If that cannot be run, bash is asked, and may find a later one."""
    for folder in path.split(":"):
        if not folder.startswith("/") or folder.endswith("/"):
            return None
        try:
            return f"{folder}/{name}" if stat.S_ISREG(os.stat(f"{folder}/{name}").st_mode) else None
        except FileNotFoundError:
            continue
        except OSError:
            return None
    return None
