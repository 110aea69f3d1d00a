"""Queues, idle stops and variables, through the CLI on every backend."""

import subprocess

from tests.support.waiting import eventually


def test_a_queued_command_says_so_and_then_runs_with_its_input(each_live, box):
    each_live.manage("set-limits", "main", "--commands=1")
    try:
        blocker = each_live.exec(box, "sleep 300", options=["--detach"]).stdout.decode().strip()
        cli = each_live.spawn("sandboxes", "exec", box, "--", "cat; exit 4", stdin=subprocess.PIPE)
        assert b"queued" in cli.stderr.readline()

        each_live.json("sandboxes", "kill", box, blocker)

        assert (cli.communicate(b"typed", timeout=30)[0], cli.returncode) == (b"typed", 4)
    finally:
        each_live.manage("set-limits", "main", "--commands=default")


def test_a_sandbox_has_its_variables_and_stops_when_idle(each_live):
    sandbox = each_live.create(env={"A": "b"}, idle_stop="5s", network="none")

    assert sandbox.exec("sleep 8; echo $A $SANDGLASS_SANDBOX_ID").stdout == f"b {sandbox.id}\n"

    eventually(lambda: each_live.api.get(f"/sandboxes/{sandbox.id}").json()["state"] == "stopped")
