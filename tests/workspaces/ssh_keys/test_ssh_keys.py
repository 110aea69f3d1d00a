"""Keys are accepted as people paste them."""

import subprocess
import textwrap

import pytest

from common.errors import ApiError
from workspaces.models import SshKey
from workspaces.ssh_keys.actions import add_key


@pytest.fixture(params=["ed25519", "rsa", "ecdsa"])
def key(request, tmp_path):
    subprocess.run(
        ["ssh-keygen", "-q", "-t", request.param, "-N", "", "-C", "my laptop", "-f", tmp_path / "key"],
        check=True,
    )
    return tmp_path / "key"


def test_line_breaks_and_comments_do_not_matter(team, key):
    line = key.with_suffix(".pub").read_text()
    wrapped = "\r\n".join(textwrap.wrap(line, 40))

    added = {
        add_key(actor=team.member, text=text)
        for text in (f"\ufeff  {wrapped}\r\n", line, line.replace("my laptop", ""))
    }

    assert [(each.name, each.fingerprint) for each in added] == [
        ("my laptop", subprocess.check_output(["ssh-keygen", "-lf", key], text=True).split()[1])
    ]


def test_a_private_or_damaged_key_is_refused_and_not_stored(team, key):
    for text, words in [
        (key.read_text(), "private key"),
        (key.with_suffix(".pub").read_text()[:60], "cut short"),
        ("hello", "one public key"),
    ]:
        with pytest.raises(ApiError, match=words):
            add_key(actor=team.member, text=text)

    assert not SshKey.objects.exists()
