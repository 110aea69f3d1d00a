"""A downloaded folder never writes outside its target."""

import io
import tarfile

import pytest

from sandglass.copying import unpack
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
