"""Starts, stops and deletes a sandbox. Asking for the state that the sandbox is already in is not an error.

A stop or a delete takes effect once it is saved. If the host cannot be reached, the sandbox is returned as `stopping`
or `deleting`, and the sweep finishes the change.
"""

from django.dispatch import Signal

from billing.spending import hiding_figures_from
from common.errors import ApiError
from sandboxes.access import may_control, require_control
from sandboxes.lifecycle.admission import admit, locked_mounts, parse_wait
from sandboxes.lifecycle.convergence import await_start, converge, converge_if_possible, converge_soon
from sandboxes.lifecycle.failure_log import logging_refusal
from sandboxes.lifecycle.last_snapshot import give_up_last_snapshot
from sandboxes.lifecycle.transitions import expire_if_due, request_end
from sandboxes.locks import locked
from sandboxes.models import GONE, Sandbox, State
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

# Sent with `sandbox` before a start is answered, so that its setup begins without waiting for the sweep.
sandbox_started = Signal()


def start_sandbox(
    *, actor: Actor, sandbox: Sandbox, wait: bool = True, wait_for_drives: str | float | None = None
) -> Sandbox:
    if sandbox.sharing.start_on_connect:
        actor.require(Ability.USE_SANDBOXES)
    else:
        require_control(actor, sandbox)
    if sandbox.state == State.STOPPING:
        converge(sandbox)

    with hiding_figures_from(actor), logging_refusal(actor, sandbox), locked(sandbox.id) as sandbox:
        expire_if_due(sandbox)
        if sandbox.state in (State.STOPPED, State.FAILED):
            _restart(actor, sandbox, parse_wait(wait_for_drives), is_awaited=wait)

    if sandbox.wanted in GONE:
        raise _state_conflict(converge_if_possible(sandbox))
    if sandbox.state == State.STARTING and not wait:
        return _finish_or_hand_over(sandbox, wait=False)
    sandbox = finish_start(sandbox)
    sandbox_started.send(Sandbox, sandbox=sandbox)
    return sandbox


def ready_for_use(actor: Actor, sandbox: Sandbox) -> Sandbox:
    """Returns the running sandbox, after starting it if it is set to start on connect. Otherwise raises an error."""
    actor.require(Ability.USE_SANDBOXES)
    if sandbox.state == State.RUNNING:
        return sandbox
    if (
        sandbox.sharing.start_on_connect
        and sandbox.wanted in (State.RUNNING, State.STOPPED)
        and not sandbox.is_waiting
    ):
        sandbox = start_sandbox(actor=actor, sandbox=sandbox)
        if sandbox.state == State.RUNNING:
            return sandbox

    raise _not_running(actor, sandbox)


def finish_start(sandbox: Sandbox) -> Sandbox:
    """Waits for a start. If this raises an error, the sandbox does not start later.

    The returned sandbox is running. It is still starting only if it is in a drive's queue, or if an earlier request
    already handed the start to the workers.
    """
    sandbox = await_start(sandbox)
    if sandbox.state in (State.RUNNING, State.STARTING):
        return sandbox
    if sandbox.is_withdrawn:
        raise ApiError(sandbox.error_code, f"{sandbox}: {sandbox.reason}")
    if sandbox.state == State.FAILED:
        raise ApiError(
            "start_failed", f"The sandbox {sandbox} failed. {sandbox.reason} Start it again, or delete it."
        )
    raise _state_conflict(sandbox)


def stop_sandbox(*, actor: Actor, sandbox: Sandbox, wait: bool = True) -> Sandbox:
    require_control(actor, sandbox)
    with locked(sandbox.id) as sandbox:
        if sandbox.state in (State.STARTING, State.RUNNING):
            request_end(sandbox, State.STOPPED, f"Stopped by {actor.user}.")
            audit(actor, "sandbox.stop", sandbox)

    if sandbox.wanted != State.STOPPED:
        raise _state_conflict(sandbox)
    return _finish_or_hand_over(sandbox, wait=wait)


def delete_sandbox(*, actor: Actor, sandbox: Sandbox, wait: bool = True) -> Sandbox:
    require_control(actor, sandbox)
    with locked(sandbox.id) as sandbox:
        if sandbox.wanted in (State.RUNNING, State.STOPPED) or sandbox.keeps_snapshot:
            if sandbox.keeps_snapshot:
                give_up_last_snapshot(sandbox)
            request_end(sandbox, State.DELETED, f"Deleted by {actor.user}.")
            audit(actor, "sandbox.delete", sandbox)

    return _finish_or_hand_over(sandbox, wait=wait)


def _not_running(actor: Actor, sandbox: Sandbox) -> ApiError:
    cause = f"The sandbox {sandbox} is {sandbox.state}. {sandbox.reason}"
    if sandbox.wanted in GONE:
        return ApiError("not_running", f"{cause} Create a new one.")
    if sandbox.state == State.STARTING:
        return ApiError("not_running", f"{cause} Try again once it runs.")

    may_start = may_control(actor, sandbox)
    return ApiError(
        "not_running",
        cause,
        api_advice=f"Use `sandglass sandboxes {'start' if may_start else 'ask-to-start'} {sandbox}`.",
        page_advice="Press Start first." if may_start else "Ask the admins to start it.",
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
    advice = (
        "Start it again if you need it."
        if sandbox.wanted in (State.STOPPED, State.RUNNING)
        else "Create a new one."
    )
    return ApiError("conflict", f"The sandbox {sandbox} is {sandbox.state}. {sandbox.reason} {advice}")
