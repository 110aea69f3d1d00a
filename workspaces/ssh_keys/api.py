"""The routes for SSH keys."""

from datetime import datetime
from typing import Any
from uuid import UUID

from ninja import Router, Schema
from pydantic import Field

from workspaces.ssh_keys.actions import add_key, remove_key, visible_keys
from workspaces.web.api import ACCOUNT, AccountRequest, Body

router = Router(tags=["Account"])


class KeySchema(Schema):
    id: UUID
    name: str
    fingerprint: str
    expires_at: datetime | None = Field(description="The expiry of the token that added the key.")


class KeyList(Schema):
    ssh_keys: list[KeySchema]


class NewKey(Body):
    public_key: str


@router.get("/ssh-keys", response=KeyList, auth=ACCOUNT, summary="List your SSH keys")
def list_keys(request: AccountRequest) -> Any:
    return {"ssh_keys": list(visible_keys(request.auth))}


@router.post("/ssh-keys", response=KeySchema, auth=ACCOUNT, summary="Add a public key")
def create_key(request: AccountRequest, payload: NewKey) -> Any:
    """The key expires with the token that adds it, and is removed when that token is revoked."""
    return add_key(actor=request.auth, text=payload.public_key)


@router.delete("/ssh-keys/{key}", response=KeySchema, auth=ACCOUNT, summary="Remove a key")
def delete_key(request: AccountRequest, key: UUID) -> Any:
    return remove_key(actor=request.auth, key_id=key)
