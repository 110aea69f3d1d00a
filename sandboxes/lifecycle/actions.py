"""Starts, pauses, stops and deletes a sandbox. Asking for the state that the sandbox is already in is not an error.

A pause, a stop or a delete takes effect once it is saved. If the host cannot be reached, the sandbox is returned as
`pausing`, `stopping` or `deleting`, and the sweep finishes the change.
"""

from django.dispatch import Signal

from billing.spending import hiding_figures_from
from common.errors import ApiError
from sandboxes.access import may_control, require_control
from sandboxes.lifecycle.admission import admit, locked_mounts, parse_wait
from sandboxes.lifecycle.convergence import await_start, converge, converge_if_possible, converge_soon
from sandboxes.lifecycle.failure_log import logging_refusal
from sandboxes.lifecycle.last_snapshot import give_up_last_snapshot
from sandboxes.lifecycle.pausing import begin_resume, request_pause
from sandboxes.lifecycle.transitions import enter, expire_if_due, request_end
from sandboxes.locks import locked
from sandboxes.models import GONE, KEPT, Sandbox, State
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

# Sent with `sandbox` before a start is answered, so that its setup begins without waiting for the sweep.
sandbox_started = Signal()


def start_sandbox(
    *,
    actor: Actor,
    sandbox: Sandbox,
    wait: bool = True,
    wait_for_drives: str | float | None = None,
    resume_reason: str = "",
) -> Sandbox:
    """A paused sandbox is resumed. With `resume_reason` nobody has asked for that, and a stopped one stays stopped."""
    _require_start(actor, sandbox)
    if sandbox.state in (State.PAUSING, State.STOPPING):
        converge(sandbox)

    with hiding_figures_from(actor), logging_refusal(actor, sandbox), locked(sandbox.id) as sandbox:
        expire_if_due(sandbox)
        if sandbox.state in (State.STOPPED, State.FAILED) and not resume_reason:
            _restart(actor, sandbox, parse_wait(wait_for_drives), is_awaited=wait)
        elif sandbox.state == State.PAUSED:
            undo_to = State.PAUSED if wait else None
            reason = resume_reason or f"Resumed by {actor.user}."
            begin_resume(sandbox, reason, token_id=actor.token_id, undo_to=undo_to)
            if resume_reason:
                audit(sandbox.workspace, "sandbox.resume", sandbox, reason=reason)
            else:
                audit(actor, "sandbox.resume", sandbox)

    if sandbox.wanted in GONE:
        raise _state_conflict(converge_if_possible(sandbox))
    if sandbox.state == State.STARTING and not wait:
        return _finish_or_hand_over(sandbox, wait=False)
    sandbox = finish_start(sandbox)
    sandbox_started.send(Sandbox, sandbox=sandbox)
    return sandbox


def resume_sandbox(*, actor: Actor, sandbox: Sandbox, wait: bool = True) -> Sandbox:
    """Refuses a stopped sandbox, whose caller would otherwise expect processes that it does not have."""
    _require_start(actor, sandbox)
    if sandbox.wanted == State.STOPPED:
        raise ApiError(
            "conflict",
            f"The sandbox {sandbox} is {sandbox.state}, and has no processes to resume. {sandbox.reason}",
            api_advice=f"Use `sandglass sandboxes start {sandbox}`.",
            page_advice="Press Start.",
        )
    return start_sandbox(actor=actor, sandbox=sandbox, wait=wait)


def pause_sandbox(*, actor: Actor, sandbox: Sandbox, wait: bool = True) -> Sandbox:
    """If this raises an error, the sandbox is as it was."""
    require_control(actor, sandbox)
    refuse_if_at_work(sandbox)
    with locked(sandbox.id) as sandbox:
        if sandbox.state == State.RUNNING:
            request_pause(sandbox, f"Paused by {actor.user}.")
            audit(actor, "sandbox.pause", sandbox)
        elif sandbox.wanted != State.PAUSED:
            advice = "Try again once it runs." if sandbox.state == State.STARTING else sandbox.reason
            raise ApiError(
                "not_running", f"The sandbox {sandbox} is {sandbox.state}, so it cannot be paused. {advice}"
            )
        elif sandbox.pause.resumes_left or sandbox.pause.idle_seconds:
            sandbox.pause.resumes_left = sandbox.pause.idle_seconds = 0
            sandbox.pause.save(update_fields=["resumes_left", "idle_seconds"])
            enter(sandbox, State(sandbox.state), f"Paused by {actor.user}.")
            audit(actor, "sandbox.pause", sandbox)

    run_id, sandbox = sandbox.run_id, _finish_or_hand_over(sandbox, wait=wait)
    # A connection may have resumed it already.
    if sandbox.wanted != State.PAUSED and sandbox.run_id == run_id:
        raise ApiError(sandbox.error_code or "conflict", f"{sandbox}: {sandbox.reason}")
    return sandbox


def refuse_if_at_work(sandbox: Sandbox) -> None:
    if sandbox.disk.is_for_build or (hasattr(sandbox, "task") and not sandbox.task.ended_at):
        work = "an image's build" if sandbox.disk.is_for_build else "a task"
        raise ApiError("conflict", f"The sandbox {sandbox} belongs to {work} that has not ended.")


def ready_for_use(actor: Actor, sandbox: Sandbox) -> Sandbox:
    """Returns the running sandbox, after starting it if it is set to start on connect. Otherwise raises an error."""
    actor.require(Ability.USE_SANDBOXES)
    if sandbox.state == State.RUNNING:
        return sandbox
    if sandbox.sharing.start_on_connect and sandbox.wanted in KEPT and not sandbox.is_waiting:
        sandbox = start_sandbox(actor=actor, sandbox=sandbox)
        if sandbox.state == State.RUNNING:
            return sandbox

    raise _not_running(actor, sandbox)


def paused_error(sandbox: Sandbox) -> ApiError:
    """For whatever is asked of a process in a paused sandbox."""
    return ApiError(
        "not_running",
        f"The sandbox {sandbox} is paused, and its processes with it.",
        api_advice=f"Use `sandglass sandboxes resume {sandbox}`.",
        page_advice="Resume it first.",
    )


def finish_start(sandbox: Sandbox) -> Sandbox:
    """Waits for a start. If this raises an error, the sandbox does not start later.

    The returned sandbox is running. It is still starting only if it is in a drive's queue, or if an earlier request
    already handed the start to the workers.
    """
    sandbox = await_start(sandbox)
    if sandbox.state in (State.RUNNING, State.STARTING):
        return sandbox
    if sandbox.is_withdrawn or (sandbox.state == State.PAUSED and sandbox.error_code):
        raise ApiError(sandbox.error_code, f"{sandbox}: {sandbox.reason}")
    if sandbox.state == State.FAILED:
        raise ApiError(
            "start_failed", f"The sandbox {sandbox} failed. {sandbox.reason} Start it again, or delete it."
        )
    raise _state_conflict(sandbox)


def stop_sandbox(*, actor: Actor, sandbox: Sandbox, wait: bool = True) -> Sandbox:
    require_control(actor, sandbox)
    with locked(sandbox.id) as sandbox:
        if sandbox.wanted in (State.RUNNING, State.PAUSED):
            request_end(sandbox, State.STOPPED, f"Stopped by {actor.user}.")
            audit(actor, "sandbox.stop", sandbox)

    if sandbox.wanted != State.STOPPED:
        raise _state_conflict(sandbox)
    return _finish_or_hand_over(sandbox, wait=wait)


def delete_sandbox(*, actor: Actor, sandbox: Sandbox, wait: bool = True) -> Sandbox:
    require_control(actor, sandbox)
    with locked(sandbox.id) as sandbox:
        if sandbox.wanted in KEPT or sandbox.keeps_snapshot:
            if sandbox.keeps_snapshot:
                give_up_last_snapshot(sandbox)
            request_end(sandbox, State.DELETED, f"Deleted by {actor.user}.")
            audit(actor, "sandbox.delete", sandbox)

    return _finish_or_hand_over(sandbox, wait=wait)


def _require_start(actor: Actor, sandbox: Sandbox) -> None:
    if sandbox.sharing.start_on_connect:
        actor.require(Ability.USE_SANDBOXES)
    else:
        require_control(actor, sandbox)


def _not_running(actor: Actor, sandbox: Sandbox) -> ApiError:
    cause = f"The sandbox {sandbox} is {sandbox.state}. {sandbox.reason}"
    if sandbox.wanted in GONE:
        return ApiError("not_running", f"{cause} Create a new one.")
    if sandbox.state == State.STARTING:
        return ApiError("not_running", f"{cause} Try again once it runs.")

    may_start, verb = may_control(actor, sandbox), "resume" if sandbox.wanted == State.PAUSED else "start"
    return ApiError(
        "not_running",
        cause,
        api_advice=f"Use `sandglass sandboxes {verb if may_start else 'ask-to-start'} {sandbox}`.",
        page_advice=f"Press {verb.title()} first." if may_start else f"Ask the admins to {verb} it.",
    )


def _restart(actor: Actor, sandbox: Sandbox, wait_seconds: float, *, is_awaited: bool) -> None:
    token_id = actor.token_id
    admit(
        sandbox,
        locked_mounts(sandbox),
        f"Started by {actor.user}.",
        token_id=token_id,
        wait_seconds=wait_seconds,
        undo_to=State.STOPPED if is_awaited else None,
    )
    audit(actor, "sandbox.start", sandbox)


def _finish_or_hand_over(sandbox: Sandbox, *, wait: bool) -> Sandbox:
    if wait:
        return converge_if_possible(sandbox)
    converge_soon(sandbox.id)
    return sandbox


def _state_conflict(sandbox: Sandbox) -> ApiError:
    advice = "Start it again if you need it." if sandbox.wanted in KEPT else "Create a new one."
    return ApiError("conflict", f"The sandbox {sandbox} is {sandbox.state}. {sandbox.reason} {advice}")
