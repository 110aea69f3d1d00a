"""The routes for secrets. None returns a value."""

from datetime import datetime
from typing import Any

from ninja import Router, Status
from pydantic import BaseModel, Field

from sandboxes.secrets.access import find_secret, listed_secrets
from sandboxes.secrets.actions import Outcome, SecretChanges, delete_secret, set_secret
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.web.api import ApiRequest, Body

router = Router(tags=["Secrets"])


class SecretSchema(BaseModel):
    name: str
    hosts: list[str] = Field(
        description="With none, the secret is an ordinary variable that a sandbox can read."
    )
    placeholder: str | None = Field(
        description="What a sandbox has in place of the value, if there are hosts."
    )
    attachable_by: list[str] = Field(
        description="`admins`, `developers`, or the addresses of some developers."
    )
    agents: bool = Field(description="Whether those people's agent tokens may attach it too.")
    sandboxes: int | None = Field(description="How many sandboxes have it. Only owners and admins see this.")
    saved_by: str
    saved_at: datetime
    last_used_at: datetime | None = Field(description="When it was last sent to a host, to within an hour.")
    pending: bool = Field(
        description="True after a change that a host has yet to get, because it did not answer."
    )

    @classmethod
    def of(cls, secret: Any, actor: Actor, *, pending: bool = False) -> "SecretSchema":
        same = ("name", "hosts", "attachable_by", "saved_by", "saved_at", "last_used_at")
        return cls(
            **{name: getattr(secret, name) for name in same},
            placeholder=secret.placeholder if secret.hosts else None,
            agents=secret.for_agents,
            sandboxes=secret.sandbox_count if actor.can(Ability.SEE_WORKSPACE) else None,
            pending=pending,
        )


class SecretList(BaseModel):
    secrets: list[SecretSchema]


class NewSecret(Body):
    """An omitted field stays unchanged."""

    value: str | None = Field(
        None, description="Needed for a new secret, and for one that is to go to more places."
    )
    hosts: list[str] | None = Field(
        None, description="Like `api.example.com`, `*.example.com` or `example.com:8443`."
    )
    attachable_by: list[str] | None = Field(None, description="Owners and admins always may.")
    agents: bool | None = None


_EITHER = {200: SecretSchema, 202: SecretSchema}


@router.get("/secrets", response=SecretList, summary="List the secrets that you may attach")
def list_secrets(request: ApiRequest) -> SecretList:
    return SecretList(secrets=[SecretSchema.of(each, request.auth) for each in listed_secrets(request.auth)])


@router.put("/secrets/{secret_name}", response=_EITHER, summary="Store or change a secret")
def put_secret(request: ApiRequest, secret_name: str, payload: NewSecret) -> Status[SecretSchema]:
    """The response is 202 if a host did not answer. That host's sandboxes get the change once it answers."""
    return _response(
        request, set_secret(actor=request.auth, name=secret_name, changes=SecretChanges(**dict(payload)))
    )


@router.delete("/secrets/{secret_name}", response=_EITHER, summary="Delete a secret")
def remove_secret(request: ApiRequest, secret_name: str) -> Status[SecretSchema]:
    """The response is 202 if a host did not answer. That host's sandboxes lose the secret once it answers."""
    request.auth.require(Ability.MANAGE_WORKSPACE)
    return _response(
        request, delete_secret(actor=request.auth, secret=find_secret(request.auth, secret_name))
    )


def _response(request: ApiRequest, outcome: Outcome) -> Status[SecretSchema]:
    pending = not outcome.has_reached_all
    return Status(202 if pending else 200, SecretSchema.of(outcome.secret, request.auth, pending=pending))
