"""Secrets at rest, in a real installation."""

import subprocess

from sandglass import Sandbox


def test_no_secret_is_stored_or_logged_in_the_clear(each_live):
    live, standing, passing = each_live, "standing-7f3a9c", "passing-1b8e4d"
    token = live.client.create_token("hidden").token
    webhook = live.client.add_webhook("http://127.0.0.1:9/path-5c2f7e", events=["budget.reached"])
    link = live.client.invite("hidden@example.com").invitations[0].link
    with Sandbox.create(client=live.client, name="keeper", size="1vcpu-2gb", env={"A": standing}) as sandbox:
        assert (
            sandbox.exec("echo ${#A} ${#B} marker-9d1e", env={"B": passing}).stdout == "15 14 marker-9d1e\n"
        )

        def holders(*secrets):
            argv = [
                "grep",
                "-rlF",
                "--devices=skip",
                "--exclude=*.ext4",
                "--exclude=*.xfs",
                "--exclude=memory*",
                *(f"-e{each}" for each in secrets),
                live.data,
            ]
            return subprocess.run(argv, capture_output=True, text=True, check=False).stdout

        assert "postgres" in holders("marker-9d1e")
        assert not holders(standing, passing, token, webhook.secret, "path-5c2f7e", link.rpartition("/")[2])
