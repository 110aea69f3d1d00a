"""Tasks, against a real Gitea."""

import subprocess
from decimal import Decimal

import pytest

from sandglass import Sandbox, Task, errors
from tests.support.waiting import eventually

FIX = "sed -i s/-/+/ calc.py"


@pytest.fixture
def start(live, project):
    live.client.add_repository(project.url, token=project.token, writable=True)
    return lambda command, **options: Task.create(
        project.url, command, client=live.client, size="1vcpu-2gb", **options
    )


def test_a_task_leaves_a_branch_and_a_pull_request(live, project, start):
    options = [
        "--repo",
        project.url,
        "--name=mend",
        "--size=1vcpu-2gb",
        "--pr",
        "--env=KEY=very-secret-value",
    ]
    line = f'echo "$SANDGLASS_PROMPT" ${{#KEY}}; {FIX}'

    result = live.cli("tasks", "run", *options, "--prompt=Fix `add`\nPlease", "--", line)

    task, (pull,) = Task.get("mend", client=live.client), project.get("/pulls")
    assert result.returncode == 0, result
    assert result.stdout.startswith(b"Fix `add`\nPlease 17\nmend: succeeded.")
    assert (pull["title"], pull["head"]["sha"], pull["html_url"]) == (
        "Fix `add`",
        task.commit,
        task.pull_request_url,
    )
    assert project.read("calc.py", "sandglass/mend").decode() == project.FIXED
    assert eventually(lambda: not Sandbox.list(client=live.client))
    assert live.cli("tasks", "logs", "mend").stdout == b"Fix `add`\nPlease 17\n"
    assert task.cost > 0
    with pytest.raises(errors.Conflict, match="pushes to a new branch"):
        start("true", branch="sandglass/mend")


def test_if_the_push_fails_the_patch_is_kept(live, gitea, project, start, tmp_path):
    gitea.post(f"{project.path}/branch_protections", rule_name="closed", enable_push=False)

    task = start(f"{FIX}; printf '\\0\\377' > data.bin", branch="closed").wait()

    (tmp_path / "calc.py").write_text(project.BUGGY)
    subprocess.run(["git", "apply"], input=task.patch(), cwd=tmp_path, check=True)
    assert (task.state, task.pushed) == ("failed", False)
    assert "patch is kept" in task.reason
    assert ((tmp_path / "calc.py").read_text(), (tmp_path / "data.bin").read_bytes()) == (
        project.FIXED,
        b"\0\xff",
    )


@pytest.mark.thorough
def test_limits_and_cancelling_end_the_command_and_keep_its_work(live, project, start):
    line = f"{FIX}; echo edited; sleep 600"
    paid, timed = start(line, spend_limit=Decimal("0.0018")), start(line, time_limit=2, pull_request=True)
    cancelled, idle = start(line), start("true", pull_request=True)
    assert next(cancelled.output()).data == b"edited\n"
    cancelled.cancel()

    for task, words in {timed: "time limit", paid: "spend limit", cancelled: "Cancelled by"}.items():
        assert words in task.wait().reason
        assert project.read("calc.py", task.branch).decode() == project.FIXED
    assert [task.state for task in (timed, paid, cancelled)] == ["failed", "failed", "cancelled"]
    assert 0 < paid.cost <= paid.spend_limit
    assert (idle.wait().state, idle.reason, idle.pushed) == ("succeeded", "It changed nothing.", False)
    assert not project.get("/pulls")


def test_work_in_a_sandbox_that_stops_is_not_thrown_away(live, project, start):
    task = start(f"{FIX}; echo edited; sleep 600")
    next(task.output())
    box = Sandbox.get(task.sandbox_id, client=live.client)
    assert box.only == []
    with pytest.raises(errors.Conflict):
        box.set_access(only="everyone")

    box.stop()

    assert "is kept, stopped" in task.wait().reason
    assert box.download("calc.py").decode() == project.FIXED
    assert [event.data for event in task.output()] == [b"edited\n"]


def test_a_sandbox_made_persistent_outlives_its_task(live, start):
    task = start("echo begun; until test -e /tmp/go; do sleep 0.05; done")
    next(task.output())
    box = Sandbox.get(task.sandbox_id, client=live.client)

    box.persist()
    box.upload("/tmp/go", b"")

    assert task.wait().state == "succeeded"
    assert "is kept, stopped" in task.reason
    eventually(lambda: Sandbox.get(box.id, client=live.client).state == "stopped")
