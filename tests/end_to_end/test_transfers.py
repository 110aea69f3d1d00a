"""Parts of files, and transfers that continue after an interruption."""

import os
import random
import signal

import pytest

from sandglass import Sandbox, errors
from tests.support.waiting import eventually

DATA = random.Random(1).randbytes(12_000_000)


@pytest.fixture
def sandbox(each_live, box):
    return Sandbox.get(box, client=each_live.client)


def test_a_part_of_a_file_is_read_with_the_sdk_and_the_cli(each_live, sandbox):
    sandbox.upload("digits", "0123456789")
    parts = {
        (2, 3): b"234",
        (7, None): b"789",
        (-2, None): b"89",
        (-99, 1): b"0",
        (8, 99): b"89",
        (99, 1): b"",
    }

    assert {(s, n): sandbox.download("digits", start=s, length=n) for s, n in parts} == parts
    assert each_live.cli("sandboxes", "download", sandbox.name, "digits", "--start=-3").stdout == b"789"
    with pytest.raises(errors.Conflict, match="folder"):
        sandbox.download("/workspace", start=1)


def test_http_ranges_hold_only_while_the_file_is_unchanged(each_live, sandbox):
    def get(**headers):
        names = {name.replace("_", "-"): value for name, value in headers.items()}
        return each_live.api.get(f"/sandboxes/{sandbox.id}/download?path=digits", headers=names)

    def summary(response):
        return response.status_code, response.headers.get("Content-Range"), response.content

    route = f"/sandboxes/{sandbox.id}/files?path=digits"
    each_live.api.put(route, content=b"0123456789").raise_for_status()
    version = get().headers["ETag"]

    assert summary(get(Range="bytes=2-4")) == (206, "bytes 2-4/10", b"234")
    assert summary(get(Range="bytes=-2", If_Range=version)) == (206, "bytes 8-9/10", b"89")
    assert summary(get(Range="bytes=10-"))[:2] == (416, "bytes */10")
    assert summary(get(Range="bytes=0-1,4-5")) == (200, None, b"0123456789")

    each_live.api.put(route, content=b"9876543210").raise_for_status()
    assert summary(get(Range="bytes=8-", If_Range=version)) == (200, None, b"9876543210")


def test_one_request_writes_a_file_of_any_bytes(each_live, sandbox):
    route = f"/sandboxes/{sandbox.id}/files?path=new/file&mode=384"

    each_live.api.put(route, content=DATA[:8_000_000]).raise_for_status()

    assert (sandbox.download("new/file") == DATA[:8_000_000], sandbox.stat("new/file").mode) == (True, 0o600)


def interrupted_upload(sandbox):
    def failing():
        yield DATA[:9_000_000]
        raise OSError("The disk was unplugged.")

    with pytest.raises(OSError, match="unplugged"):
        sandbox.upload("big", failing(), resume_key="nightly")


def test_an_interrupted_upload_continues_with_what_is_missing(each_live, sandbox):
    sandbox.upload("big", "old")
    interrupted_upload(sandbox)
    assert sandbox.download("big") == b"old"

    def bytes_written():
        return int(sandbox.exec("sed -n 's/^wchar: //p' /proc/1/io").stdout)

    before = bytes_written()
    sandbox.upload("big", DATA, resume_key="nightly")

    assert bytes_written() - before < 9_000_000
    assert sandbox.download("big") == DATA
    assert sandbox.exec("ls -A").stdout == "big\n"


def test_an_upload_whose_content_has_changed_is_not_continued(sandbox):
    interrupted_upload(sandbox)

    with pytest.raises(errors.Conflict, match="has changed"):
        sandbox.upload("big", DATA[::-1], resume_key="nightly")

    assert not sandbox.exists("big")
    sandbox.upload("big", DATA[::-1], resume_key="nightly")
    assert sandbox.download("big") == DATA[::-1]


@pytest.mark.parametrize("victim", ["portal.server.daphne", " serve "])
def test_transfers_and_a_watch_outlast_a_server(each_live, sandbox, victim):
    sandbox.upload("down", DATA)
    watch, download = sandbox.watch(), sandbox.download_chunks("down")
    first = next(download)

    def content():
        yield DATA[:6_000_000]
        os.kill(each_live.service(victim), signal.SIGKILL)
        yield DATA[6_000_000:]

    sandbox.upload("up", content())

    assert first + b"".join(download) == DATA
    assert watch.next_change(60).path == "/workspace/up"
    assert sandbox.exec("cmp down up").exit_code == 0
    uploads = [event.detail for event in sandbox.activity().events if event.action == "file.upload"]
    assert {"path": "up", "size": len(DATA)} in uploads
    watch.close()


def test_a_reader_that_leaves_frees_the_file(sandbox):
    sandbox.upload("big", DATA)
    is_open = "ls -l /proc/1/fd | grep -q big"
    next(download := sandbox.download_chunks("big"))
    assert sandbox.exec(is_open).exit_code == 0

    download.close()

    eventually(lambda: sandbox.exec(is_open).exit_code == 1, seconds=10)
