"""A task's steps, when workers overlap or die and when the git host is in trouble."""

import importlib
from ipaddress import ip_network

import pytest
from django.apps import apps
from django.utils import timezone

from common.encryption import encrypt_with
from hypervisor.protocol.messages import PauseSpec
from sandboxes.git.actions import register_repository
from sandboxes.git.models import Repository
from sandboxes.git.remote import Credential
from sandboxes.lifecycle.actions import stop_sandbox
from sandboxes.lifecycle.convergence import converge
from sandboxes.models import Checkout, Sandbox
from sandboxes.tasks import actions, files, runner, saving
from sandboxes.tasks.models import Task
from tests.support.github import APP_ID, GitHub
from tests.support.migrations import migrated_back
from tests.support.sandboxes import fresh, pass_time
from tests.support.team import Api
from workspaces.models import AuditEvent

MIGRATION = importlib.import_module("sandboxes.migrations.0003_task_saving")
SECRET = "very-secret-value"
LINE, PROMPT = f"work --key {SECRET}", f"Use sgl_{'a' * 48}"


@pytest.fixture
def github(settings):
    settings.GIT_INTERNAL = [ip_network("127.0.0.1")]
    with GitHub() as server:
        yield server


@pytest.fixture
def cloned(clock, team, fake_host, github, monkeypatch):
    """A task whose sandbox is running and has its clone."""
    monkeypatch.setattr(actions, "advance_task_soon", lambda task_id: None)
    # The fake host has no output to keep.
    monkeypatch.setattr(files, "keep_log", lambda task: None)
    credential = Credential(app_id=APP_ID, private_key=github.pem)
    register_repository(actor=team.admin, url=github.url, credential=credential, writable=True)
    options = actions.TaskRequest(github.url, LINE, prompt=PROMPT, env={"KEY": SECRET}, pull_request=True)
    task = actions.create_task(actor=team.admin, options=options)
    converge(task.sandbox)
    Checkout.objects.update(needs_clone=False)
    return task


@pytest.fixture
def task(cloned, monkeypatch):
    """Its survey is done. Its command has not begun."""
    monkeypatch.setattr(saving, "survey", lambda task: True)
    return cloned


@pytest.fixture
def pushed(task, monkeypatch):
    """Its command has succeeded, and its commit and push will."""
    saved = saving.Saved(commit="1" * 40, last_pushed="", patch_bytes=2**30, unsaved=[], more_unsaved=0)
    monkeypatch.setattr(saving, "commit", lambda task: saved)
    monkeypatch.setattr(saving, "push", lambda task, saved: "")
    Task.objects.update(state="saving", exit_code=0)
    return task


def advance(task):
    runner.advance_task(task.id)
    return Task.objects.get(id=task.id)


def once_after(monkeypatch, name, interruption):
    """Runs `interruption` when the runner's first call of that function returns."""
    original = getattr(runner, name)

    def interrupted(*arguments, **options):
        monkeypatch.setattr(runner, name, original)
        result = original(*arguments, **options)
        interruption()
        return result

    monkeypatch.setattr(runner, name, interrupted)


def test_a_task_whose_sandbox_cannot_resume_leaves_no_process_to_resume(clock, fake_host, task):
    fake_host.pause_run(advance(task).sandbox.run_id, PauseSpec())
    fake_host.boot_failure = "It broke."
    pass_time(clock, 40, step=2)

    ended = advance(task)
    assert (ended.state, ended.sandbox.state, fake_host.paused) == ("failed", "stopped", {})


def test_the_memory_of_a_task_which_holds_its_secrets_is_never_copied(team, task):
    api, path = Api(team.admin), f"/sandboxes/{task.sandbox_id}"

    forked = api.call("POST", f"{path}/fork", {})
    saved = api.call("POST", f"{path}/snapshots", {"name": "secrets", "memory": True})

    assert all("belongs to a task" in answer.json()["message"] for answer in (forked, saved))


def test_the_command_waits_for_a_survey_of_the_clone(fake_host, cloned):
    assert advance(cloned).state == "starting"
    (survey,) = fake_host.commands.values()
    assert "survey" in fake_host.specs[survey.id].argv

    survey.state, survey.exit_code = "exited", 0

    assert advance(cloned).state == "running"


@pytest.mark.parametrize("slow_call", ["advance_clone", "run_own_command"])
def test_a_task_ends_once_though_a_second_worker_overtakes_a_slow_one(
    clock, team, task, monkeypatch, slow_call
):
    ended = []

    def overtake():
        clock.advance(runner.TURN.seconds + 1)
        stop_sandbox(actor=team.admin, sandbox=task.sandbox)
        ended.append(advance(task))

    if slow_call == "advance_clone":
        actions.cancel_task(actor=team.admin, task=task)
    once_after(monkeypatch, slow_call, overtake)
    last = advance(task)

    assert ended[0].ended_at
    assert (last.state, last.reason) == (ended[0].state, ended[0].reason)
    assert AuditEvent.objects.filter(action="task.end").count() == 1


def test_a_slow_worker_does_not_give_away_the_next_workers_turn(clock, task, monkeypatch):
    def take_over():
        clock.advance(runner.TURN.seconds + 1)
        Task.objects.update(busy_until=timezone.now() + runner.TURN)

    once_after(monkeypatch, "advance_clone", take_over)

    assert advance(task).busy_until > timezone.now()


@pytest.mark.parametrize("then", ["stopped", "cancelled"])
def test_a_command_whose_worker_died_as_it_began_does_not_lose_its_sandbox(team, task, monkeypatch, then):
    once_after(monkeypatch, "run_own_command", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        advance(task)

    if then == "stopped":
        stop_sandbox(actor=team.admin, sandbox=task.sandbox)
    else:
        actions.cancel_task(actor=team.admin, task=task)

    expected = {"stopped": ("failed", "stopped"), "cancelled": ("saving", "running")}
    assert (advance(task).state, fresh(task.sandbox).state) == expected[then]


def test_a_pull_request_waits_out_a_rate_limit_without_paying_for_a_sandbox(clock, github, pushed):
    github.failures = [(403, {"Retry-After": "900"}, {})]
    assert (advance(pushed).state, fresh(pushed.sandbox).state) == ("saving", "deleted")

    clock.advance(899)
    assert "will be tried again" in advance(pushed).explanation
    clock.advance(1)

    assert (advance(pushed).state, len(github.pulls)) == ("succeeded", 1)


@pytest.mark.parametrize(("status", "attempts"), [(503, 10), (401, 1)])
def test_a_pull_request_is_given_up_when_trying_again_does_not_help(clock, github, pushed, status, attempts):
    github.failures = [(status, {}, {})] * 20
    for _ in range(12):
        last = advance(pushed)
        clock.advance(1500)

    assert (last.state, 20 - len(github.failures)) == ("failed", attempts)
    assert "Its changes are on" in last.reason
    assert f"answered {status}" in last.reason


def test_the_wait_for_a_pull_request_can_be_cancelled(team, github, pushed):
    github.failures = [(429, {"Retry-After": "900"}, {})]
    advance(pushed)

    actions.cancel_task(actor=team.admin, task=pushed)

    assert (advance(pushed).state, github.pulls) == ("cancelled", [])


@pytest.mark.parametrize("stored", ["now", "in the clear"])
def test_secrets_in_a_task_are_masked_and_yet_reach_its_command(team, fake_host, task, stored):
    if stored == "in the clear":
        Task.objects.update(line=LINE, prompt=PROMPT, encrypted_invocation="")
        with migrated_back("sandboxes", "0006_fixed_expiry") as old_apps:
            MIGRATION.mask_tasks(old_apps, None)

    running = advance(task)
    stop_sandbox(actor=team.admin, sandbox=task.sandbox)

    spec = fake_host.specs[running.command_id]
    assert (spec.argv[-1], spec.env["SANDGLASS_PROMPT"]) == (LINE, PROMPT)
    assert (running.line, running.prompt, running.title) == ("work --key $KEY", "Use sgl_…", "Use sgl_…")
    assert advance(task).encrypted_invocation == ""


def test_variables_under_another_secret_key_do_not_stop_the_migration(task):
    Sandbox.objects.update(encrypted_env=encrypt_with({"KEY": SECRET}, "another key"))
    Task.objects.update(prompt=PROMPT)

    with migrated_back("sandboxes", "0006_fixed_expiry") as old_apps:
        MIGRATION.mask_tasks(old_apps, None)

    assert Task.objects.get().prompt == "Use sgl_…"


def test_a_registration_at_ghe_com_is_migrated_to_githubs_api(task):
    Repository.objects.update(url="https://octo.ghe.com/acme/app", forge="gitea")

    MIGRATION.recognise_ghe_com(apps, None)

    assert Repository.objects.get().forge == "github"
