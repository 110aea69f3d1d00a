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
    """With the sweep running, as it does while the worker is up."""
    while seconds > 0:
        clock.advance(min(step, seconds))
        sweeps.sweep()
        seconds -= step


def credit_of(actor):
    return balance_of(actor.workspace).total


class Crash(BaseException):
    """The portal's process ends here: no handler of the product's catches this."""


def crash(*_, **__):
    raise Crash
