"""The agent's changes to files, and its archives."""

import io
import tarfile

import pytest

from hypervisor.agent import downloads, files


def test_a_change_whose_answer_was_lost_can_be_asked_for_again(tmp_path):
    (path := tmp_path / "note").touch()
    request = {"operation": "remove", "path": str(path), "key": str(tmp_path)}

    assert files.perform(request) == files.perform(request) == {}
    with pytest.raises(FileNotFoundError):
        files.perform(request | {"key": ""})


def test_an_upload_is_finished_once_and_its_id_can_be_used_again(tmp_path):
    path = tmp_path / "note"
    upload = {"upload": tmp_path.name, "path": str(path)}
    finish = {"operation": "finish_upload", "key": "same", "size": 3, "mode": 0, "replaces": ""}

    for content in (b"one", b"two"):
        files.write_piece(upload | {"offset": 0, "data": content})

        assert files.perform(upload | finish) == files.perform(upload | finish) == {}
        assert path.read_bytes() == content


def test_a_file_that_vanishes_during_a_download_does_not_end_it(tmp_path):
    for name in "abc":
        (tmp_path / name).write_text(name)
    pieces = downloads._archive(str(tmp_path))
    headers = next(pieces) + next(pieces)

    (tmp_path / "a").unlink()
    (tmp_path / "b").unlink()

    with tarfile.open(fileobj=io.BytesIO(headers + b"".join(pieces))) as archive:
        assert [archive.extractfile(member).read() for member in archive if member.isreg()] == [b"a", b"c"]
