"""A workspace with someone in each role, and an outsider who owns another."""

import secrets
from dataclasses import dataclass

from django.test import Client

from workspaces.accounts.actions import ensure_user
from workspaces.accounts.workspaces import create_workspace
from workspaces.auth.actors import Actor, Operator, find_actor
from workspaces.members.actions import give_role
from workspaces.models import Workspace
from workspaces.service_accounts.actions import create_account
from workspaces.tokens.actions import issue_token

OPERATOR = Operator("operator")


@dataclass
class Team:
    workspace: Workspace
    owner: Actor
    admin: Actor
    developer: Actor
    member: Actor
    finance: Actor
    outsider: Actor

    @classmethod
    def found(cls):
        users = {
            role: ensure_user(f"{role}@example.com")
            for role in ("owner", "admin", "developer", "member", "finance", "outsider")
        }
        workspace = create_workspace(name="acme", owner=users["owner"], operator=OPERATOR)
        create_workspace(name="rival", owner=users["outsider"], operator=OPERATOR)
        for role in ("admin", "developer", "member", "finance"):
            give_role(operator=OPERATOR, workspace=workspace, user=users[role], role=role)
        return cls(workspace, **{role: find_actor(user, None) for role, user in users.items()})

    def add(self, email, role):
        give_role(operator=OPERATOR, workspace=self.workspace, user=(user := ensure_user(email)), role=role)
        return find_actor(user, self.workspace.name)


class Api(Client):
    def __init__(self, actor, **token_options):
        self.token, self.secret = issue_token(actor=actor, name="tests", **token_options)
        super().__init__(headers={"Authorization": f"Bearer {self.secret}"})

    def call(self, method, path, body=None, **headers):
        data = (
            ""
            if body is None
            else body
            if isinstance(body, str | bytes)
            else self._encode_json(body, "application/json")
        )
        return self.generic(method, f"/api/v1{path}", data, "application/json", headers=headers)


class ServiceApi(Api):
    """A new service account in the admin's workspace."""

    def __init__(self, admin, role, **token_options):
        account, self.secret = create_account(
            actor=admin, name=f"ci-{secrets.token_hex(4)}", role=role, **token_options
        )
        self.token = account.token
        Client.__init__(self, headers={"Authorization": f"Bearer {self.secret}"})


def browser_of(actor):
    client = Client()
    client.force_login(actor.user)
    return client
