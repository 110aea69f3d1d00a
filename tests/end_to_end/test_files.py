"""Files in and out, on every backend."""

import hashlib
import os
import random
import subprocess
import uuid

import pytest

from tests.support.processes import forget_peak, peak_mb, resident_mb


def test_a_folder_of_awkward_things_makes_the_round_trip(each_live, box, tmp_path):
    source = tmp_path / "project"
    (source / "empty folder").mkdir(parents=True)
    for name in ("empty", "new\nline", "-rf", "é 日本", os.fsdecode(b"\xff\xfe"), "x" * 255, "a%20b?#&+"):
        (source / name).write_bytes(b"" if name == "empty" else os.fsencode(name))
    (source / "run").write_text("#!/bin/sh\necho ran\n")
    (source / "run").chmod(0o755)
    for name, target in {"valid": "run", "dangling": "/no/where", "loop": "loop"}.items():
        (source / name).symlink_to(target)

    assert each_live.cli("sandboxes", "cp", source, f"{box}:/workspace").returncode == 0
    assert each_live.exec(box, "project/valid").stdout == b"ran\n"
    assert each_live.cli("sandboxes", "cp", f"{box}:project", tmp_path / "back").returncode == 0

    assert (
        subprocess.run(["diff", "-r", "--no-dereference", source, tmp_path / "back"], check=False).returncode
        == 0
    )
    assert os.access(tmp_path / "back/run", os.X_OK)
    for name in (os.fsdecode(b"\xff\xfe"), "a%20b?#&+", "empty"):
        each_live.cli("sandboxes", "cp", source / name, f"{box}:single/")
        each_live.cli("sandboxes", "cp", f"{box}:single/{name}", tmp_path)
        assert (tmp_path / name).read_bytes() == (source / name).read_bytes()


def test_an_interrupted_or_outdated_upload_leaves_the_old_file(each_live, box):
    each_live.exec(box, "echo old > note")

    def upload(size, **more):
        route = f"/sandboxes/{box}/uploads/{uuid.uuid4()}"
        each_live.api.put(route, params={"path": "note"}, content=b"new\n").raise_for_status()
        assert each_live.exec(box, "cat note").stdout == b"old\n"
        return each_live.api.post(route, params={"path": "note", "size": size, **more}).status_code

    assert [
        upload(99),
        upload(4, replaces="0" * 64),
        upload(4, replaces=hashlib.sha256(b"old\n").hexdigest()),
    ] == [400, 409, 200]
    assert each_live.exec(box, "cat note; ls -A").stdout == b"new\nnote\n"


@pytest.mark.thorough
def test_a_huge_folder_is_paged_and_searched(live):
    box = live.json("sandboxes", "create", "--size=2vcpu-8gb")["name"]
    live.exec(box, "python3", "-c", "import os\nfor n in range(100_000): os.mknod(f'/dev/shm/{n:06}')")

    def listing(**query):
        return live.api.get(f"/sandboxes/{box}/files", params={"path": "/dev/shm", **query}).json()

    assert (listing()["count"], listing()["has_more"], listing(after="099997")["has_more"]) == (
        100_000,
        True,
        False,
    )
    assert [entry["name"] for entry in listing(search="54321")["entries"]] == ["054321"]


@pytest.mark.thorough
def test_a_gigabyte_goes_in_and_out_with_flat_memory_past_a_stalled_reader(live, tmp_path):
    box, digest, block = (
        live.json("sandboxes", "create", "--size=2vcpu-8gb")["name"],
        hashlib.sha256(),
        random.Random(1).randbytes(10**6),
    )
    with (tmp_path / "big").open("wb") as file:
        for number in range(1000):
            digest.update(chunk := b"%04d" % number + block[4:])
            file.write(chunk)
    servers = [live.service("portal.server.daphne"), live.service(" serve ")]
    before = [forget_peak(pid) or resident_mb(pid) for pid in servers]

    assert live.cli("sandboxes", "cp", tmp_path / "big", f"{box}:big").returncode == 0
    (tmp_path / "big").unlink()
    with live.api.stream("GET", f"/sandboxes/{box}/download?path=big"):
        assert live.cli("sandboxes", "cp", f"{box}:big", tmp_path).returncode == 0

    with (tmp_path / "big").open("rb") as file:
        assert hashlib.file_digest(file, "sha256").digest() == digest.digest()
    (tmp_path / "big").unlink()
    growth = [peak_mb(pid) - start for pid, start in zip(servers, before, strict=True)]
    print("Growth in MB:", growth)
    assert max(growth) < 100
