"""The agent's changes to files, and its archives."""

import io
import os
import shutil
import subprocess
import tarfile

import pytest

from hypervisor.agent import downloads, files, paths, temporary_files, uploads
from hypervisor.agent.errors import RequestError


@pytest.fixture(autouse=True)
def journal(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(temporary_files, "JOURNAL", str(tmp_path_factory.mktemp("journal")))


def send(path, content):
    """Uploads the content, and returns the request that would finish the upload."""
    upload = {"upload": str(path), "path": str(path)}
    files.perform(upload | {"operation": "write_chunks", "offset": 0, "chunks": [content]})
    finish = {"operation": "finish_upload", "key": "same", "size": len(content), "mode": 0, "replaces": ""}
    return upload | finish


def archive_of(contents):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in contents.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def contents_of(packed):
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        return [archive.extractfile(member).read() for member in archive if member.isreg()]


def test_a_change_whose_answer_was_lost_can_be_asked_for_again(tmp_path):
    (path := tmp_path / "note").touch()
    request = {"operation": "remove", "path": str(path), "key": str(tmp_path)}

    assert files.perform(request) == files.perform(request) == {}
    with pytest.raises(RequestError, match="No such file"):
        files.perform(request | {"key": ""})


def test_an_upload_is_finished_once_and_its_id_can_be_used_again(tmp_path):
    for content in (b"one", b"two"):
        finish = send(path := tmp_path / "note", content)

        assert files.perform(finish) == files.perform(finish) == {}
        assert path.read_bytes() == content
    assert not os.listdir(temporary_files.JOURNAL)


def test_a_long_upload_that_stalled_arrives_whole_and_an_abandoned_one_is_forgotten(tmp_path):
    content = b"".join(number.to_bytes(4) for number in range(600_000))
    finish = send(tmp_path / "long", content)
    abandoned = send(tmp_path / "new/abandoned", b"half")

    uploads.clean_up_idle(0)
    assert not list(tmp_path.iterdir())
    files.perform(finish)
    uploads.clean_up_idle(0, 0)

    with pytest.raises(RequestError, match="interrupted"):
        files.perform(abandoned)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


def test_an_upload_never_replaces_what_is_not_an_ordinary_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")

    with pytest.raises(RequestError, match="not an ordinary file"):
        files.perform(send(pipe, b"content"))

    assert [path.is_fifo() for path in tmp_path.iterdir()] == [True]


def test_a_large_archive_is_unpacked_over_several_requests(tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "UNPACKING_SECONDS", 0)
    contents = {"a": b"a", "deep/er/b": b"b" * 3_000_000, "c": b""}
    request = send(tmp_path / "new", archive_of(contents)) | {"operation": "unpack_upload"}

    answers = list(iter(lambda: files.perform(request), {}))

    assert len(answers) > len(contents)
    assert files.perform(request) == {}
    assert {name: (tmp_path / "new" / name).read_bytes() for name in contents} == contents


def test_an_archive_that_stalls_in_a_file_shows_no_part_of_it_and_can_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "UNPACKING_SECONDS", 0)
    request = send(tmp_path, archive_of({"big": b"b" * 3_000_000})) | {"operation": "unpack_upload"}
    assert files.perform(request) == {"has_more": True}

    uploads.clean_up_idle(0)

    assert not list(tmp_path.iterdir())
    while files.perform(request):
        pass
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"b" * 3_000_000]


def test_an_archive_keeps_its_hard_links_and_can_be_sent_again(tmp_path):
    (source := tmp_path / "source").mkdir()
    for content in (b"first", b"2nd"):
        (source / "a").write_bytes(content)
        if not (source / "b").exists():
            (source / "b").hardlink_to(source / "a")
        packed = subprocess.check_output(["tar", "--create", f"--directory={source}", "."])

        files.perform(send(copy := tmp_path / "copy", packed) | {"operation": "unpack_upload"})

        assert (copy / "b").read_bytes() == content
        assert (copy / "a").samefile(copy / "b")


@pytest.mark.parametrize("length", [1024, 1200])
def test_an_archive_that_is_cut_between_its_files_is_refused(tmp_path, length):
    packed = archive_of({"a": b"a", "b": b"b"})[:length]

    with pytest.raises(RequestError, match="not a whole"):
        files.perform(send(tmp_path, packed) | {"operation": "unpack_upload"})


def test_an_archive_replaces_longer_and_shorter_files_and_a_running_program(tmp_path):
    contents = {"shorter": b"1", "longer": b"12345", "sleep": b"new"}
    for name in ("shorter", "longer"):
        (tmp_path / name).write_bytes(b"old")

    with subprocess.Popen([shutil.copy("/bin/sleep", tmp_path), "60"]) as program:
        try:
            files.perform(send(tmp_path, archive_of(contents)) | {"operation": "unpack_upload"})
        finally:
            program.kill()

    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == contents


@pytest.mark.parametrize(
    ("packed", "cause"),
    [
        (archive_of({"../out": b""}), "outside its folder"),
        (b"no archive", "not a whole"),
        (archive_of({"cut": bytes(5000)})[:2000], "not a whole"),
    ],
    ids=["outside", "garbage", "cut"],
)
def test_a_bad_archive_is_refused_and_leaves_no_part_of_a_file(tmp_path, packed, cause):
    (folder := tmp_path / "folder").mkdir()

    with pytest.raises(RequestError, match=cause):
        files.perform(send(folder, packed) | {"operation": "unpack_upload"})

    assert list(tmp_path.rglob("*")) == [folder]


def test_a_file_that_vanishes_during_a_download_does_not_end_it(tmp_path):
    for name in "abc":
        (tmp_path / name).write_text(name)
    chunks = downloads._archive(str(tmp_path))
    headers = next(chunks) + next(chunks)

    (tmp_path / "a").unlink()
    (tmp_path / "b").unlink()

    assert contents_of(headers + b"".join(chunks)) == [b"a", b"c"]


def test_a_file_that_shrinks_during_a_download_is_not_padded_with_zeros(tmp_path):
    (log := tmp_path / "log").write_bytes(b"x" * 2**20)
    chunks = downloads._archive(str(tmp_path))
    next(chunks), next(chunks)

    log.write_bytes(b"")

    with pytest.raises(RequestError, match="shrank"):
        list(chunks)


def test_a_folder_that_becomes_a_link_during_a_download_is_not_followed(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    (folder / "environ").write_text("harmless")
    chunks = downloads._archive(str(tmp_path))
    headers = next(chunks) + next(chunks)

    folder.rename(tmp_path / "aside")
    folder.symlink_to("/proc/self")
    (tmp_path / "aside/environ").write_text("still harmless")

    assert contents_of(headers + b"".join(chunks)) == [b"still harmless"]


def test_a_file_that_becomes_a_link_once_it_has_been_found_is_not_opened(tmp_path):
    (path := tmp_path / "file").touch()

    with paths.locate(str(path)) as found:
        path.unlink()
        path.symlink_to("/proc/self/environ")

        with pytest.raises(OSError, match="symbolic links"):
            found.open()


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("folder", "file/new", "'{0}/file/new': Not a directory."),
        ("file/old", "new", "'{0}/file/old': Not a directory."),
        ("folder", "folder/new", "'{0}/folder' could not be moved to '{0}/folder/new': Invalid argument."),
    ],
)
def test_a_failed_move_names_the_path_at_fault(tmp_path, source, target, message):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()

    with pytest.raises(RequestError) as raised:
        files.perform({"operation": "move", "path": f"{tmp_path}/{source}", "target": f"{tmp_path}/{target}"})

    assert str(raised.value) == message.format(tmp_path)
