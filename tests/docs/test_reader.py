"""The reader notices each way in which an example can be wrong."""

import os

import pytest

from tests.docs.manual import Page
from tests.docs.reader import Reader, is_interrupted, keeps_running, opens_a_shell


@pytest.fixture
def reader_of(tmp_path):
    def reader_of(language, text):
        page = Page("page.md", source=f"```{language}\n{text}\n```\n")
        return Reader(page, tmp_path, {"PATH": os.environ["PATH"]})

    return reader_of


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("sh", "mkdir a && cd a\nNAME=x\n# A comment\ncat > $NAME <<END\none\nEND\ntest -s \\\n  ../a/x"),
        ("console", "$ seq 10 14\n10\n…\n1…\n$ true"),
        ("console", "$ sh -c 'echo no >&2; exit 3'\nno\n$ echo $?\n3"),
        ("python", "print(1 + 1)\n```\n```output\n2"),
    ],
)
def test_a_correct_example_passes(reader_of, language, text):
    with reader_of(language, text) as reader:
        reader.follow()


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("sh", "false\ntrue"),
        ("sh", "false | cat"),
        ("sh", "echo $UNSET"),
        ("sh", "echo 'unfinished"),
        ("console", "$ echo one\ntwo"),
        ("console", "$ echo one"),
        ("console", "$ seq 2\n1…"),
        ("console", "$ false"),
        ("console", "$ true\n$ echo $?\n1"),
        ("python", "raise SystemExit(1)"),
        ("python", "print(1)\n```\n```output\n2"),
    ],
)
def test_a_wrong_example_fails(reader_of, language, text):
    with reader_of(language, text) as reader, pytest.raises(AssertionError, match=r"page\.md:\d"):
        reader.follow()


def test_an_exception_that_no_example_needs_fails(reader_of):
    with reader_of("sh", "true") as reader:
        reader.cannot_run("reboot", because="It would end the tests.")
        with pytest.raises(AssertionError, match="reboot"):
            reader.follow()


def test_handlers_drive_commands_that_do_not_end_by_themselves(reader_of):
    with reader_of("sh", "echo up > log; tail -f log\ntail -n1 -f log\nbash --norc") as reader:
        reader.when("tail -f", keeps_running(until="up"))
        reader.when("tail -n1", is_interrupted(after="up"))
        reader.when("bash", opens_a_shell)
        reader.follow()
