"""The SDK keeps up with the API, mirrors itself, and loads where there is no Unix."""

import asyncio
import contextlib
import inspect
import io
import re
import subprocess
import sys
from collections import defaultdict

import pytest
import typer

import sandglass
from common.errors import STATUS_OF_CODE
from sandglass import errors
from sandglass.cli.app import build_app
from sandglass.transport.connection import Connection
from tests.support.routes import ROUTES

CLASSES = ["Client", "Command", "Drive", "Image", "ImageJob", "Sandbox", "Snapshot", "Task"]
SANDBOX = "/sandboxes/{sandbox}"
ON_THE_SOCKET = {"output", "wait", "download", "download_chunks", "upload_archive", "watch"}
ARGUMENTS = {
    "exec": {"background": True},
    "send_input": {"end": True},
    "upload_many": {"files": {"x": "x"}},
    "upload": {"resume_key": "x"},
    "unexpose": {"port": 1},
    "revoke_link": {"port": 1},
    "load": {"archive": io.BytesIO(b"x")},
}
NOT_FOR_THE_SDK = {
    # Stripe, a new host and `sandglass login` call these.
    *(("POST", route) for route in ("/billing/stripe", "/hosts/join", "/logins", "/logins/token")),
    # The SDK gives up an upload only after an error.
    ("DELETE", "/image-uploads/{upload}"),
    # The SDK uses the socket for output, transfers and watches.
    *(("GET", f"{SANDBOX}/{route}") for route in ("commands/{command}/output", "download", "files/watch")),
    *(("PUT", f"{SANDBOX}/{route}") for route in ("files", "uploads/{upload}")),
    *(("POST", f"{SANDBOX}/{route}") for route in ("uploads/{upload}", "uploads/{upload}/unpack")),
}


def methods(kind):
    return {name for name, _ in inspect.getmembers(kind, callable) if not name.startswith("_")}


def test_each_error_code_has_its_own_exception():
    kinds = {type(errors.error_from({"code": code, "message": ""})) for code in STATUS_OF_CODE}

    assert {kind.code for kind in kinds} == set(STATUS_OF_CODE)


async def requests_of_the_sdk(monkeypatch):
    """Calls each public method once, against a portal that notes the request and gives an empty answer."""
    sent = set()
    document = {
        "id": "x",
        "sandbox_id": "x",
        "command_id": "x",
        "state": "running",
        "cloning": False,
        "size": 1,
        "image_id": "x",
        "ended_at": "2027-03-01T00:00:00Z",
    }

    async def call(_, method, path, body=None, /, **query):
        sent.add((method, path))
        return defaultdict(list, document)

    async def download(_, route, **query):
        sent.add(("GET", route))
        yield b"x"

    monkeypatch.setattr(Connection, "call", call)
    monkeypatch.setattr(Connection, "download", download)
    monkeypatch.setattr(sandglass.AsyncCommand, "wait", lambda command: asyncio.sleep(0))
    monkeypatch.setenv("SANDGLASS_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("SANDGLASS_TOKEN", "token")
    client = sandglass.AsyncClient()
    connection = await client.connection()
    kinds = [getattr(sandglass, f"Async{name}") for name in CLASSES if name != "Client"]
    for subject in [client, *(kind(connection, dict(document)) for kind in kinds)]:
        for name in sorted(methods(type(subject)) - {"connection_of", "in_foreground"}):
            is_streamed = isinstance(subject, sandglass.AsyncCommand | sandglass.AsyncSandbox)
            if not (is_streamed and name in ON_THE_SOCKET):
                # The blank answer about an interrupted upload does not match the content.
                with contextlib.suppress(errors.Conflict):
                    await call_with_blanks(getattr(subject, name))
    return sent


async def call_with_blanks(method):
    parameters = inspect.signature(method).parameters.values()
    blanks = {p.name: "x" for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD}
    result = method(**blanks | ARGUMENTS.get(method.__name__, {}))
    if inspect.isasyncgen(result):
        await anext(result)
    elif inspect.isawaitable(result):
        await result


def test_the_sdk_sends_each_route_with_its_method_and_no_other(monkeypatch):
    routes = {(rule.method, rule.route.replace("@", "/sandboxes/{sandbox}")) for rule in ROUTES}

    def route_of(method, path):
        """A word of a route goes before a blank, as it does in the portal."""
        candidates = sorted(route for its_method, route in routes if its_method == method)
        fitting = (route for route in candidates if re.fullmatch(re.sub(r"{\w+}", "[^/]+", route), path))
        return method, next(fitting, path)

    sent = {route_of(*request) for request in asyncio.run(requests_of_the_sdk(monkeypatch))}

    assert sent == routes - NOT_FOR_THE_SDK


@pytest.mark.parametrize("name", CLASSES)
def test_each_blocking_class_has_what_its_twin_has(name):
    plumbing = {"connection", "connection_of", "in_foreground"}
    assert methods(getattr(sandglass, f"Async{name}")) - plumbing == methods(getattr(sandglass, name))


def test_nothing_that_only_unix_has_is_imported_outside_the_terminal():
    # The standard library and the dependencies choose by platform, so only the SDK's own imports are refused.
    program = """
import builtins, importlib, pkgutil, sandglass, sys
for name in [name for name in sys.modules if name.startswith("sandglass.")]:
    del sys.modules[name]
plain = builtins.__import__
def guarded(name, scope=None, *rest, **more):
    if (scope or {}).get("__name__", "").startswith("sandglass"):
        assert name not in ("termios", "tty", "fcntl", "pwd", "grp", "pty", "resource"), (scope["__name__"], name)
    return plain(name, scope, *rest, **more)
builtins.__import__ = guarded
for module in pkgutil.walk_packages(sandglass.__path__, "sandglass."):
    if module.name not in ("sandglass.__main__", "sandglass.cli.terminal"):
        importlib.import_module(module.name)
assert "sandglass.mcp.server" in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def parts_without_help(command, path):
    if command.hidden:
        return
    if not command.help:
        yield path
    yield from (f"{path} {parameter.name}" for parameter in command.params if not parameter.help)
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from parts_without_help(subcommand, f"{path} {name}")


def test_each_subcommand_argument_and_option_has_help():
    assert not list(parts_without_help(typer.main.get_command(build_app()), "sandglass"))


@pytest.mark.parametrize("word", typer.main.get_command(build_app()).commands)
def test_each_subcommand_runs_without_building_the_others(word, run_cli, capsys):
    assert run_cli(f"{word} --help") == 0

    assert capsys.readouterr().out.startswith(f"Usage: sandglass {word} ")
    assert len(build_app(word).registered_groups) == 1
