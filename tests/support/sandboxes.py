"""Short ways to act on sandboxes in the control plane's tests."""

from billing.wallets import balance_of
from sandboxes import sweeps
from sandboxes.create.actions import CreateRequest, create_sandbox
from sandboxes.models import Sandbox


def create(actor, **options):
    return create_sandbox(actor=actor, options=CreateRequest(**options))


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
