"""Revoking tokens and logging out, through the CLI."""

import os
import pty

import pytest


@pytest.fixture
def cli(live, request, tmp_path):
    """The CLI of a new admin, who has logged in as `sandglass login` does."""
    token = live.join(f"{request.node.name[:40]}@example.com", "admin")[1]
    environment = {
        name: value for name, value in live.environment.items() if not name.startswith("SANDGLASS_")
    }
    environment["XDG_CONFIG_HOME"] = str(tmp_path)

    def run(*arguments, input=b"", answer=None):
        """With an answer, its standard input is a terminal at which that is typed."""
        if answer is None:
            return live.cli(*arguments, input=input, env=environment)
        keyboard, terminal = pty.openpty()
        with open(keyboard, "rb"), open(terminal, "rb"):
            os.write(keyboard, answer)
            return live.cli(*arguments, input=None, stdin=terminal, env=environment)

    assert run("login", live.url, "--with-token", input=token.encode()).returncode == 0
    return run


def works(live, token):
    return live.api.get("/me", headers={"Authorization": f"Bearer {token}"}).is_success


def test_logout_asks_about_what_the_login_made_and_then_revokes_it(live, cli):
    token = cli("tokens", "create", "nightly", "--expires", "1y").stdout.decode().strip()

    declined = cli("logout", answer=b"n\n")
    assert b"also revokes what it created: the token nightly" in declined.stderr
    assert works(live, token)

    assert b"Revoked with this login: the token nightly." in cli("logout").stderr
    assert not works(live, token)


def test_revoking_names_what_went_with_the_token_in_no_workspace_too(live, cli, request):
    parent = cli("tokens", "create", "parent").stdout.decode().strip()
    live.api.post("/tokens", json={"name": "child"}, headers={"Authorization": f"Bearer {parent}"})
    live.client.remove_member(f"{request.node.name[:40]}@example.com")

    revoked = cli("tokens", "revoke", "parent", answer=b"y\n")

    assert b"also revokes what it created: the token child" in revoked.stderr
    assert revoked.stdout.strip() == b"Revoked parent, and with it the token child."


def test_a_misspelt_audit_action_is_an_error(live):
    result = live.cli("audit", "--action", "comand")

    assert result.returncode != 0
    assert b"Did you mean command?" in result.stderr
