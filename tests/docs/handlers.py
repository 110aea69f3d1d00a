"""What a person does at the users' examples that do not simply run to their end."""

import shlex
import sys

from sandglass import Sandbox
from tests.support.live import Browser
from tests.support.waiting import eventually


def confirms(reader, command):
    """Answers yes to the question that a command asks at a terminal."""
    process = reader.start(command, at_terminal=True)
    process.wait_for(r"\[y/N\]")
    process.type("y\r")
    return process.finish()


def approves_the_login(live):
    def handler(reader, command):
        process = reader.start(command)
        url, code = process.wait_for(r"(http\S+).* ([A-Z-]{9})").groups()
        with Browser(live.url) as browser:
            browser.submit(live.sign_in_link())
            browser.submit(url, code=code, answer="approve")
        return process.finish()

    return handler


def installs_with_pip(reader, command):
    """pipx would download the dependencies, so pip installs the same address without them.

    tests/end_to_end/test_packaging.py shows that the installed package works by itself.
    """
    _, _, address = shlex.split(command)
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
    return reader.run(
        shlex.join([sys.executable, "-m", "pip", "install", *offline, "--target=installed", address])
    )


def waits_until(condition):
    """A person types more slowly than a test, so the previous example has had time to take effect."""

    def handler(reader, command):
        eventually(condition)
        return reader.run(command)

    return handler


def frees_the_drive(live, *, holder):
    """Stops the sandbox that holds a drive, once another is waiting for the drive."""

    def handler(reader, command):
        process = reader.start(command)
        eventually(lambda: any(each.raw["waiting_until"] for each in Sandbox.list(client=live.client)))
        Sandbox.get(holder, client=live.client).stop()
        return process.finish()

    return handler
