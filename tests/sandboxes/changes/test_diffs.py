"""Patches and counts, as a real git writes them."""

import os
import subprocess

import pytest
from django.template.loader import render_to_string

from sandboxes.changes.diffs import SHOWN_BYTES, SHOWN_FILES, read_changes, with_counts

NAMES = ["x b/y", 'say "hi"', "tab\tand\nline", "back\\slash", "日本語", os.fsdecode(b"caf\xe9"), "end "]


@pytest.fixture
def git(tmp_path):
    def git(*arguments):
        settings = ["user.name=a", "user.email=a@example.com", "core.quotePath=false", "core.autocrlf=false"]
        options = [part for setting in settings for part in ("-c", setting)]
        return subprocess.check_output(["git", *options, *arguments], cwd=tmp_path)

    git("init", "-q")
    return git


def commit(git):
    git("add", "--all")
    git("commit", "-qm", "first")


def both_readings(git):
    """From the patch alone, as a task's page has it, and with git's counts, as the Changes tab has it."""
    git("add", "--all")
    alone = read_changes("main", git("diff", "--cached", "-M", "--binary")[:SHOWN_BYTES])
    return alone, with_counts(alone, git("diff", "--cached", "-M", "--numstat", "-z"), is_partial=False)


def summary(changes):
    return {
        file.raw_path: (file.status, file.raw_old_path, file.added, file.removed) for file in changes.files
    }


def test_unusual_names_are_read_as_they_are_on_disk(git, tmp_path):
    (tmp_path / "x b").mkdir()
    for number, name in enumerate(NAMES):
        (tmp_path / name).write_text("one\n")
        (tmp_path / f"{name}.old").write_text(f"{number}\n" * 20)
    commit(git)
    expected = {}
    for name in NAMES:
        (tmp_path / name).write_text("one\ntwo\n")
        (tmp_path / f"{name}.old").rename(tmp_path / f"{name}.new")
        raw = os.fsencode(name)
        expected |= {raw: ("changed", b"", 1, 0), raw + b".new": ("renamed", raw + b".old", 0, 0)}

    assert [summary(changes) for changes in both_readings(git)] == [expected, expected]


def test_each_kind_of_change(git, tmp_path):
    before = {"binary": b"\0a", "crlf": b"a\r\nb\r\n", "emptied": b"c\n", "gone": b"-- d\n", "link": b"e\n"}
    for name, content in before.items():
        (tmp_path / name).write_bytes(content)
    commit(git)
    for name, content in {"binary": b"\0b", "crlf": b"a\r\nB\r\n", "emptied": b"", "new": b"++ f"}.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "gone").unlink()
    (tmp_path / "link").unlink()
    (tmp_path / "link").symlink_to("new")

    for changes in both_readings(git):
        assert summary(changes) == {
            b"binary": ("changed", b"", 0, 0),
            b"crlf": ("changed", b"", 1, 1),
            b"emptied": ("changed", b"", 0, 1),
            b"gone": ("deleted", b"", 0, 1),
            b"link": ("replaced", b"", 1, 1),
            b"new": ("new", b"", 1, 0),
        }
        assert changes.files[1].lines[1:] == [
            ("same", 1, 1, " a"),
            ("removed", 2, None, "-b"),
            ("added", None, 2, "+B"),
        ]


def test_past_the_limit_counts_are_right_or_marked_as_partial(git, tmp_path):
    (tmp_path / "big").write_text(f"{'x' * 99}\n" * 20_000)
    for number in range(SHOWN_FILES):
        (tmp_path / f"small-{number}").write_text("one\n")

    alone, counted = (
        "".join(
            render_to_string(f"sandboxes/changes/changes.html#{part}", {"changes": changes})
            for part in ("count", "files")
        )
        for changes in both_readings(git)
    )

    assert alone.startswith("At least 1 file changed")
    assert "at least +10," in alone
    assert counted.startswith("1,001 files changed")
    assert "<small>+20,000 −0" in counted
    assert "Only the first 1,000 files are listed" in counted
    assert "No lines of text changed" not in counted
