"""Describing, listing, making and watching folders, and moving many small files at once."""

import json
import os

import pytest

from sandglass import Change, Sandbox, errors

TREE = "mkdir -p a/b a-z && printf 12345 > a/b/deep && touch a/top && ln -s a link && ln -s nowhere dangling"


@pytest.fixture
def sandbox(each_live, box):
    return Sandbox.get(box, client=each_live.client)


def details_of(sandbox, action):
    return [event.detail for event in sandbox.activity().events if event.action == action]


def test_a_path_is_described_with_or_without_following_its_link(sandbox):
    sandbox.exec(f"{TREE} && chown 1000:1001 a/b/deep && chmod 640 a/b/deep && touch -d @86400 a/b/deep")

    deep = sandbox.stat("link/b/deep")

    assert (deep.kind, deep.size, deep.mode, deep.uid, deep.gid) == ("file", 5, 0o640, 1000, 1001)
    assert deep.modified == 86400
    assert (sandbox.stat("link").kind, sandbox.stat("link", follow=False).target) == ("folder", "a")
    paths = ["a", "link/top", "dangling", "missing/x", "a/top/x"]
    assert [sandbox.exists(path) for path in paths] == [True, True, False, False, False]
    with pytest.raises(errors.NotFound):
        sandbox.stat("missing")


def test_a_recursive_listing_is_in_order_follows_no_link_and_continues_on_any_page(each_live, sandbox):
    sandbox.exec(TREE)
    whole = ["a", "a/b", "a/b/deep", "a/top", "a-z", "dangling", "link"]

    assert [entry.name for entry in sandbox.list_files(recursive=True)] == whole
    assert [entry.path for entry in sandbox.list_files("a", depth=1)] == [
        "/workspace/a/b",
        "/workspace/a/top",
    ]
    assert [entry.name for entry in sandbox.list_files(depth=2)] == [n for n in whole if n != "a/b/deep"]
    for index, after in enumerate(whole):
        query = {"recursive": True, "after": after, "limit": 2}
        page = each_live.api.get(f"/sandboxes/{sandbox.id}/files", params=query).json()
        assert [entry["name"] for entry in page["entries"]] == whole[index + 1 : index + 3]
        assert page["has_more"] == (index + 3 < len(whole))


def test_a_folder_is_made_once_with_its_parents_for_its_user(each_live, sandbox):
    assert [sandbox.mkdir("~/x/y", mode=0o700, user="sandbox") for _ in range(2)] == [True, False]

    assert sandbox.exec("cd ~sandbox; stat -c %U x; stat -c '%U %a' x/y").stdout == "sandbox\nsandbox 700\n"
    assert details_of(sandbox, "file.make_folder") == [{"path": "~/x/y", "user": "sandbox"}]
    route, key = f"/sandboxes/{sandbox.id}/files/mkdir?path=retried", {"Idempotency-Key": "a"}
    assert [each_live.api.post(route, headers=key).json() for _ in range(2)] == [{"is_new": True}] * 2
    with pytest.raises(errors.SandglassError, match="/etc/passwd"):
        sandbox.mkdir("/etc/passwd")


def test_many_small_files_go_up_and_down_in_one_request_each(sandbox):
    files = {f"many/{number % 7}/{number}": b"%d" % number for number in range(200)}
    files |= {"/tmp/empty": b"", "~/home": b"\xff\0", os.fsdecode(b"odd \xff\n"): b"odd", "x" * 200: b"long"}

    sandbox.upload_many(files)

    assert sandbox.download_many(files) == files
    assert sandbox.exec("cat many/3/199 /root/home").stdout_bytes == b"199\xff\0"
    for action in ("file.upload", "file.download"):
        (detail,) = details_of(sandbox, action)
        assert len([detail["path"], *detail["others"]]) == len(files)


def test_many_files_are_refused_whole_with_the_cause(each_live, sandbox):
    sandbox.exec("echo kept > kept; mkdir folder; head -c 17M /dev/zero > large")

    for paths, error, words in [
        (["kept", "missing"], errors.NotFound, "missing"),
        (["kept", "folder"], errors.Invalid, "folder"),
        (["large"], errors.TooLarge, "16 MiB"),
        (["/proc/version"], errors.SandglassError, "kernel"),
    ]:
        with pytest.raises(error, match=words):
            sandbox.download_many(paths)

    files = [{"path": "kept", "content": "new"}, {"path": "bad", "content": "?", "encoding": "base64"}]
    refused = each_live.api.post(f"/sandboxes/{sandbox.id}/files/write", json={"files": files})
    assert (refused.status_code, "'bad'" in refused.json()["message"]) == (400, True)
    assert sandbox.download("kept") == b"kept\n"


def test_a_watch_reports_commands_and_uploads_and_ends_with_its_folder(sandbox):
    sandbox.mkdir("seen")

    with sandbox.watch("seen", recursive=True) as watch:
        assert watch.next_change(timeout=0.1) is None
        sandbox.upload("seen/sent", "whole")
        assert watch.next_change(30) == Change("created", "/workspace/seen/sent", False)
        sandbox.exec("mkdir seen/new && touch seen/new/file")
        while watch.next_change(30) != Change("created", "/workspace/seen/new/file", False):
            pass
        sandbox.remove("seen")

        assert list(watch)[-1] == Change("removed", "/workspace/seen", True)
    assert details_of(sandbox, "file.watch") == [{"path": "seen"}]


def test_a_watch_works_over_plain_http_and_from_the_cli(each_live, box):
    with (
        each_live.api.stream("GET", f"/sandboxes/{box}/files/watch") as response,
        each_live.spawn("sandboxes", "watch", box) as cli,
    ):
        try:
            assert b"Watching" in cli.stderr.readline()
            assert each_live.cli("sandboxes", "mkdir", box, "new").returncode == 0

            change = {"type": "created", "path": "/workspace/new", "is_folder": True}
            assert json.loads(next(response.iter_lines())) == change
            assert cli.stdout.readline().split() == [b"created", b"/workspace/new/"]
        finally:
            cli.terminate()


def test_the_cli_lists_and_describes_files_even_after_a_stop(each_live, sandbox):
    sandbox.exec(TREE)
    sandbox.stop()

    listing = each_live.cli("sandboxes", "ls", sandbox.name, "--recursive").stdout.decode()

    assert ("a/b/deep" in listing, "link -> a" in listing) == (True, True)
    assert each_live.json("sandboxes", "stat", sandbox.name, "a/b/deep")["size"] == 5
    assert each_live.cli("sandboxes", "stat", sandbox.name, "missing").returncode == 1
    with pytest.raises(errors.NotRunning):
        sandbox.watch()
