"""A local text file is read as UTF-8, and any other encoding gets an error that says so."""

import io
import json
import sys
from types import SimpleNamespace

import pytest

from sandglass import Client, errors
from sandglass.checks.reproduction import command_for, read_reproduction
from sandglass.cli.files import read_secret

TEXT = "Café prices\n"


@pytest.fixture
def give(monkeypatch, tmp_path):
    """Puts the same bytes in the file `given.py` and on standard input."""

    def give(content):
        (tmp_path / "given.py").write_bytes(content)
        stream = io.BytesIO(content)
        stream.name = "<stdin>"
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return give


@pytest.mark.parametrize(
    "content", [TEXT.encode("utf-16"), TEXT.encode("cp1252"), "plain".encode("utf-16-le")]
)
@pytest.mark.parametrize(
    "line",
    [
        "tasks run --repo r --prompt-file given.py -- true",
        "ssh-keys add given.py",
        "repos add r --app-id 1 --private-key given.py",
        "repos add r",
        "members invite -",
        "login --with-token 127.0.0.1:1",
        "check --repo r --base a --head b --repro given.py",
    ],
)
def test_another_encoding_is_named_before_anything_is_sent(sent, run_cli, give, capsys, line, content):
    give(content)

    assert run_cli(line) != 0

    assert "is not UTF-8 text" in capsys.readouterr().err
    assert not sent


def test_a_byte_order_mark_is_not_part_of_the_text(sent, run_cli, give):
    give(TEXT.encode("utf-8-sig"))

    assert run_cli("tasks run --repo r --prompt-file given.py --detach -- true") == 0

    assert json.loads(sent[0].content)["prompt"] == TEXT


def test_a_long_file_is_refused_and_not_cut_short(sent, run_cli, give, capsys):
    give(b"a@example.com\n" * 80_000)

    assert run_cli("members invite -") == 1

    assert "limit of 1 MiB" in capsys.readouterr().err
    assert not sent


def test_an_invisible_character_in_a_token_is_named():
    with pytest.raises(errors.Invalid, match=r"character '\\ufeff'"):
        Client("127.0.0.1:1", "\ufeffsgl_secret")


def test_a_script_that_was_saved_on_windows_runs_by_its_first_line(tmp_path):
    (path := tmp_path / "repro").write_bytes("#!/bin/sh\r\nfalse\r\n".encode("utf-8-sig"))

    reproduction = read_reproduction(path, has_run_command=False)

    assert (reproduction.content, command_for(reproduction)) == (b"#!/bin/sh\nfalse\n", '"$REPRO"')


@pytest.mark.parametrize("content", [b"\xff\xfe\x00\r\n", "a,b\r\n".encode("utf-8-sig")])
def test_data_for_the_users_own_command_is_sent_unchanged(tmp_path, content):
    (path := tmp_path / "crash.dat").write_bytes(content)

    assert read_reproduction(path, has_run_command=True).content == content


@pytest.mark.parametrize("first_line", ["-----BEGIN OPENSSH PRIVATE KEY-----", "{"])
def test_the_first_line_of_a_pasted_key_is_not_taken_for_the_key(monkeypatch, first_line):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: True))
    monkeypatch.setattr("typer.prompt", lambda *_, **__: first_line)

    with pytest.raises(errors.Invalid, match="first of several lines"):
        read_secret("Value")
