"""The SDK keeps up with the API, mirrors itself, and loads where there is no Unix."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import sandglass
from common.refusals import STATUS_OF_CODE
from sandglass import errors
from tests.support.routes import ROUTES

SOURCE = "\n".join(path.read_text() for path in Path(sandglass.__file__).parent.rglob("*.py"))


def test_each_error_code_has_its_own_exception():
    kinds = {type(errors.error_from({"code": code, "message": ""})) for code in STATUS_OF_CODE}

    assert {kind.code for kind in kinds} == set(STATUS_OF_CODE)


def test_the_last_word_of_each_route_is_one_that_the_sdk_sends():
    # Stripe and hosts call the first two. The SDK reads output from the socket.
    not_for_it = {"stripe", "join", "output"}
    words = {re.findall(r"/([a-z-]+)", rule.route.replace("@", "/sandboxes"))[-1] for rule in ROUTES}

    assert {word for word in words if not re.search(rf'[/"]{word}[/"]', SOURCE)} <= not_for_it


@pytest.mark.parametrize("name", ["Client", "Command", "Drive", "Sandbox", "Snapshot", "Task"])
def test_each_blocking_class_has_what_its_twin_has(name):
    def methods(kind):
        return {name for name, _ in inspect.getmembers(kind, callable) if not name.startswith("_")}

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
