"""The name and the address under which a person commits."""

from typing import NamedTuple

from sandboxes.models import Sandbox
from workspaces.models import User


class Identity(NamedTuple):
    name: str
    email: str


def identity_of(user: User) -> Identity:
    return Identity(user.git_name or user.email.rpartition("@")[0], user.git_email or user.email)


def identity_of_creator(sandbox: Sandbox) -> Identity:
    email = sandbox.creator_email
    return identity_of(User.objects.filter(email=email).first() or User(email=email))
