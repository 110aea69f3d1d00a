"""Short ways to act on sandboxes in the control plane's tests."""

import uuid

from billing.wallets import balance_of
from hypervisor.protocol.messages import TerminalReport
from sandboxes import sweeps
from sandboxes.commands.invocations import LOGIN_SHELL, Invocation
from sandboxes.create.actions import create_sandbox
from sandboxes.image_jobs import actions as image_actions
from sandboxes.images import uploads
from sandboxes.models import Sandbox
from sandboxes.options import CreateRequest
from sandboxes.terminals.actions import open_terminal
from tests.support.images import OciImage


def create(actor, **options):
    return create_sandbox(actor=actor, options=CreateRequest(**options))


def import_image(actor, name="app", image=None, **labels):
    """Returns the job, which has ended if the host is the fake one."""
    archive, upload = (image or OciImage({"name": name})).archive(), uuid.uuid4()
    uploads.write_chunk(actor=actor, upload=upload, offset=0, data=archive)
    job = image_actions.import_image(actor=actor, upload=upload, name=name, labels=labels)
    job.refresh_from_db()
    return job


def fresh(sandbox):
    return Sandbox.objects.get(id=sandbox.id)


def pass_time(clock, seconds, step=60):
    """Advances the clock with the sweep running, as it does while the worker is up."""
    while seconds > 0:
        clock.advance(min(step, seconds))
        sweeps.sweep()
        seconds -= step


def credit_of(actor):
    return balance_of(actor.workspace).total


class Crash(BaseException):
    """Simulates the end of the portal's process. No handler in the product catches this."""


def crash(*_, **__):
    raise Crash


def detached_terminal(fake_host, actor, sandbox):
    """Opens a terminal that no client is attached to, and returns the fake host's record of it."""
    spec = open_terminal(
        actor=actor, sandbox=sandbox, invocation=Invocation(LOGIN_SHELL, terminal=(24, 80))
    ).spec
    terminal = TerminalReport(id=spec.id, owner=spec.owner, state="running", seconds=0)
    fake_host.runs[sandbox.run_id].terminals.append(terminal)
    return terminal
