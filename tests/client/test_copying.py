"""A downloaded folder never writes outside its target."""

import io
import os
import tarfile

import pytest

from sandglass.cli.copying import unpack
from sandglass.cli.local_files import write_file
from sandglass.errors import GuestError


def archive_of(*members):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, link in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = (tarfile.SYMTYPE, link) if link else (tarfile.REGTYPE, "")
            archive.addfile(member)
    return io.BytesIO(packed.getvalue())


@pytest.mark.parametrize(
    "members",
    [
        [("w/../escaped", None)],
        [("w//escaped", None)],
        [("w/up", ".."), ("w/up/escaped", None)],
        [("w", "..")],
    ],
)
def test_a_way_out_is_refused(tmp_path, members):
    with pytest.raises(GuestError, match="outside the target"):
        unpack(archive_of(*members), str(tmp_path / "target"))

    assert [path.name for path in tmp_path.iterdir()] == ["target"]


def test_a_file_replaces_a_link_and_is_not_written_through_it(tmp_path):
    (tmp_path / "precious").write_text("mine")

    unpack(archive_of(("w/name", "../precious"), ("w/name", None)), str(tmp_path / "target"))

    assert (tmp_path / "precious").read_text() == "mine"


def test_a_named_link_is_followed_only_within_its_own_folder(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    for name, target in {"near": folder / "inside", "far": tmp_path / "outside"}.items():
        target.write_text("old")
        (folder / name).symlink_to(target)
        write_file(str(folder / name), [b"new"])

    assert ((folder / "near").is_symlink(), (folder / "inside").read_text()) == (True, "new")
    assert ((folder / "far").read_text(), (tmp_path / "outside").read_text()) == ("new", "old")


def test_a_pipe_is_written_into_and_a_link_to_one_is_not_followed(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    (link := tmp_path / "link").symlink_to(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)

    write_file(str(link), [b"one"])
    write_file(str(pipe), [b"two"])

    assert (link.is_symlink(), link.read_bytes(), os.read(reader, 9)) == (False, b"one", b"two")
    with pytest.raises(FileNotFoundError, match="missing/out"):
        write_file(str(tmp_path / "missing/out"), [])
