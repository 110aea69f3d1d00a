"""Encrypts a backup's files with age. It needs only public keys, so the machine cannot open its own backups."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from hypervisor.storage.backups import RECIPIENTS
from hypervisor.system.records import flush
from portal.installation import Problem

# A small encrypted file, used to test the private key before anything is unpacked.
PROBE = "probe"


def read_recipients(given: list[str]) -> str:
    """Takes age or SSH public keys, or files of such keys, and returns the keys one to a line."""
    keys = (each.strip() for each in given)
    lines = "".join(
        f"{key if _is_key(key) else Path(key).expanduser().read_text().strip()}\n" for key in keys
    )
    # The list is stored unencrypted in the backup, so a private key given by mistake must be rejected.
    trial = ["age", "--recipients-file=-", "--armor", os.devnull]
    result = subprocess.run(trial, input=lines, capture_output=True, text=True, check=False)
    if result.returncode or result.stderr:
        raise Problem(
            "--encrypt-to takes public keys that begin with age1, ssh-ed25519 or ssh-rsa, or a file of them. "
            "`age-keygen -o backup.key` makes a private key, and prints its public key."
        )
    return lines


def check_identity(folder: Path, identity: Path) -> None:
    trial = ["age", "--decrypt", f"--identity={identity}", f"{folder / PROBE}.age"]
    if subprocess.run(trial, capture_output=True, check=False).returncode:
        raise Problem(f"{identity} is not the private key of any public key in {folder / RECIPIENTS}.")


@contextmanager
def writing(folder: Path, name: str) -> Iterator[IO[bytes]]:
    """Opens a file of the backup for writing, and encrypts it if the folder has a list of recipients."""
    is_encrypted = (folder / RECIPIENTS).exists()
    path = folder / (f"{name}.age" if is_encrypted else name)
    with path.open("wb") as file:
        if is_encrypted:
            argv = ["age", f"--recipients-file={folder / RECIPIENTS}"]
            with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=file) as age:
                assert age.stdin
                yield age.stdin
            if age.returncode:
                raise Problem(f"{path} could not be written.")
        else:
            yield file
    flush(path)


@contextmanager
def reading(folder: Path, name: str, identity: Path | None) -> Iterator[IO[bytes]]:
    """Opens a file of the backup immediately, so that it stays readable after root's privileges are dropped."""
    if identity is None:
        with (folder / name).open("rb") as file:
            yield file
        return

    path = folder / f"{name}.age"
    with subprocess.Popen(
        ["age", "--decrypt", f"--identity={identity}", path], stdout=subprocess.PIPE
    ) as age:
        assert age.stdout
        yield age.stdout
        # A reader may stop before the padding at the end, and age has to check that too.
        age.stdout.read()
    if age.returncode:
        raise Problem(f"{path} is damaged. Copy the backup again.")


def _is_key(text: str) -> bool:
    return not os.path.exists(os.path.expanduser(text)) and (" " in text or text.lower().startswith("age"))
