"""What the CLI prints for people."""

from sandglass.transport.connection import Connection


def test_a_sandbox_that_has_never_run_is_shown_without_a_multiplier(sent, run_cli, monkeypatch, capsys):
    sandbox = {
        **dict.fromkeys(("id", "name", "reason", "isolation", "region", "creator"), "x"),
        **dict.fromkeys(("multiplier", "snapshot", "repo", "cost", "on_start", "idle_stop_seconds")),
        **dict.fromkeys(("saved_memory_bytes", "memory_note", "forked_from")),
        "on_idle": "stop",
        "restart_needed": False,
        "on_expiry": "delete",
        "env": [],
        "state": "deleted",
        "size": "1vcpu-2gb",
        "unreachable": False,
        "persistent": False,
        "disk_gib": 20,
        "billed_seconds": 0,
        "mounts": [],
        "image": None,
        "docker": False,
        "devcontainer": None,
        "labels": {},
        "network": {"mode": "open", "allow": []},
    }

    async def call(*_):
        return sandbox

    monkeypatch.setattr(Connection, "call", call)

    assert run_cli("sandboxes show box") == 0
    assert ["Size", "1vcpu-2gb"] in [line.split() for line in capsys.readouterr().out.splitlines()]
