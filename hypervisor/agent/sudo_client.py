"""The `sudo` command, which asks the agent to run a program. The agent itself never imports this module."""

import contextlib
import fcntl
import getopt
import json
import os
import re
import select
import signal
import socket
import struct
import sys
import termios
import tty
from collections.abc import Iterator
from typing import Any, NoReturn

from .layout import REAL_SUDO, SUDO_SOCKET

_USAGE = "usage: sudo [-EHinSs] [-u user] [-g group] [NAME=value]... command"
_LONG_NAMES = {
    "--user": "-u",
    "--group": "-g",
    "--login": "-i",
    "--shell": "-s",
    "--validate": "-v",
    "--list": "-l",
}
_LONG_OPTIONS = [
    "user=",
    "group=",
    "login",
    "shell",
    "validate",
    "list",
    "set-home",
    "non-interactive",
    "stdin",
]
_PASSED_ON = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


def main() -> NoReturn:
    if os.getuid() == 0:
        _become_real_sudo()
    try:
        request = _parse(sys.argv[1:])
    except getopt.GetoptError as error:
        sys.exit(f"sudo: {error}\n{_USAGE}")

    with socket.socket(socket.AF_UNIX) as agent:
        agent.connect(SUDO_SOCKET)
        for number in _PASSED_ON:
            signal.signal(number, lambda number, _: agent.send(bytes([number])))
        if os.isatty(0) and os.isatty(1) and _is_in_foreground():
            _run_on_terminal(agent, request)
        else:
            _send(agent, request, [0, 1, 2])
        answer = json.loads(agent.makefile("rb").readline())
        for number in _PASSED_ON:
            signal.signal(number, signal.SIG_IGN)

    # Where setuid works, the image's own sudo can ask for a password, and knows every kind of rule.
    if answer.get("may_ask_real_sudo"):
        _become_real_sudo()
    sys.exit(f"sudo: {answer['error']}" if "error" in answer else answer["exit_code"])


def _become_real_sudo() -> None:
    with contextlib.suppress(FileNotFoundError):
        if not os.path.islink(REAL_SUDO) or "sandglass" not in os.readlink(REAL_SUDO):
            for number in (signal.SIGPIPE, *_PASSED_ON):
                signal.signal(number, signal.SIG_DFL)
            os.execv(REAL_SUDO, ["sudo", *sys.argv[1:]])


def _parse(arguments: list[str]) -> dict[str, Any]:
    # getopt has no options whose value is optional.
    respelt = [re.sub(r"^--preserve-env(?:=(.*))?$", _as_short_option, each) for each in arguments]
    found, rest = getopt.getopt(respelt, "AEHKSP:g:iklnp:su:v", _LONG_OPTIONS)
    words = arguments[len(arguments) - len(rest) :]
    options = {_LONG_NAMES.get(name, name): value for name, value in found}

    kept = (
        set(os.environ) - {"PATH", "USER", "LOGNAME"} if "-E" in options else options.get("-P", "").split(",")
    )
    variables = {name: os.environ[name] for name in kept if name in os.environ}
    if {"-H", "-i", "--set-home"} & options.keys():
        variables.pop("HOME", None)
    while words and re.match(r"[A-Za-z_]\w*=", words[0]):
        name, _, value = words.pop(0).partition("=")
        variables[name] = value

    is_for_shell = bool({"-i", "-s"} & options.keys())
    if is_for_shell:
        line = " ".join(re.sub(r"([^\w$-])", r"\\\1", word) for word in words)
        words = [*(["-l"] if "-i" in options else []), *(["-c", line] if words else [])]
    elif "-l" in options or (not words and {"-v", "-k", "-K"} & options.keys()):
        is_for_shell, words = True, ["-c", "echo '    (ALL) NOPASSWD: ALL'" if "-l" in options else ":"]
    elif not words:
        raise getopt.GetoptError("no command was given")

    user = options.get("-u", str(os.getuid()) if "-g" in options else "root").removeprefix("#")
    return {
        "argv": words,
        "is_for_shell": is_for_shell,
        "is_login": "-i" in options,
        "user": f"{user}:{options.get('-g', '').removeprefix('#')}",
        "cwd": os.getcwd(),
        "env": dict(os.environ),
        "set": variables,
    }


def _as_short_option(match: re.Match[str]) -> str:
    return f"-P{match[1]}" if match[1] else "-E"


def _send(agent: socket.socket, request: dict[str, Any], streams: list[int]) -> None:
    with open(os.memfd_create("request"), "w") as file:
        json.dump(request, file)
        file.flush()
        rights = struct.pack("4i", *streams, file.fileno())
        identity = struct.pack("3i", os.getpid(), os.getuid(), os.getgid())
        extras = [(socket.SCM_RIGHTS, rights), (socket.SCM_CREDENTIALS, identity)]
        agent.sendmsg([b"\0"], [(socket.SOL_SOCKET, kind, data) for kind, data in extras])


def _is_in_foreground() -> bool:
    with contextlib.suppress(OSError):
        return os.tcgetpgrp(0) == os.getpgrp()
    return False


def _run_on_terminal(agent: socket.socket, request: dict[str, Any]) -> None:
    """The program is in another session, so it needs a terminal of its own for job control and /dev/tty."""
    master, slave = os.openpty()
    termios.tcsetattr(slave, termios.TCSANOW, termios.tcgetattr(0))

    def copy_size() -> None:
        fcntl.ioctl(master, termios.TIOCSWINSZ, fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8)))

    def on_resize(number: int, _: object) -> None:
        copy_size()
        agent.send(bytes([number]))

    copy_size()
    _send(agent, request, [slave, slave, slave if os.isatty(2) else 2])
    signal.signal(signal.SIGWINCH, on_resize)
    with _raw_mode(), contextlib.suppress(OSError):
        _relay(master, agent.fileno())
    signal.signal(signal.SIGWINCH, signal.SIG_DFL)


@contextlib.contextmanager
def _raw_mode() -> Iterator[None]:
    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSANOW, before)


def _relay(master: int, agent: int) -> None:
    """Returns once the agent has answered, and the program's last output is shown."""
    os.set_blocking(master, False)
    typed = b""
    while True:
        readable, writable, _ = select.select(
            [master, agent, *([] if typed else [0])], [master] if typed else [], []
        )
        if writable:
            typed = typed[os.write(master, typed) :]
        if master in readable:
            sys.stdout.buffer.write(os.read(master, 65536))
            sys.stdout.buffer.flush()
        elif agent in readable or (0 in readable and not (typed := os.read(0, 1024))):
            return
