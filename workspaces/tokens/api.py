"""The routes that create, list, rotate and revoke tokens."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction
from ninja import Router
from pydantic import BaseModel, Field, StrictFloat

from common.amounts import DecimalText, parse_amount
from common.paging import DEFAULT_LIMIT, page_of
from workspaces.auth.dependents import Dependents, dependents_by_token
from workspaces.models import ApiToken, Scope
from workspaces.tokens import actions
from workspaces.tokens.issuing import DEFAULT_LIFETIME
from workspaces.web.api import ACCOUNT, ANYWHERE, AccountRequest, ApiRequest, Body, IdempotencyKey, Limit
from workspaces.web.idempotency import creates

router = Router(tags=["Tokens"])


class DependentsSchema(BaseModel):
    """What a token has created, directly or through other tokens. All of it is revoked with the token."""

    tokens: list[str] = Field([], description="The tokens' names.")
    ssh_keys: list[str] = Field([], description="The keys' names.")
    invitations: int = Field(0, description="The number of open invitations.")

    @classmethod
    def of(cls, dependents: Dependents) -> "DependentsSchema":
        return cls(
            tokens=[token.name for token in dependents.tokens],
            ssh_keys=[key.name for key in dependents.ssh_keys],
            invitations=len(dependents.invitations),
        )


class TokenSchema(BaseModel):
    id: UUID
    name: str
    hint: str
    scope: Scope
    workspace: str | None = Field(
        description="The only workspace in which the token works. Null for a full token."
    )
    spend_cap: DecimalText | None
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None
    is_login: bool = Field(False, description="Made by `sandglass login`, and revoked by `sandglass logout`.")
    dependents: DependentsSchema = DependentsSchema()

    @classmethod
    def of(cls, token: ApiToken, dependents: Dependents) -> "TokenSchema":
        fields = {name: getattr(token, name) for name in cls.model_fields if name != "dependents"}
        fields["dependents"] = DependentsSchema.of(dependents)
        fields["workspace"] = token.workspace.name if token.is_confined else None
        fields["spend_cap"] = token.spend_cap_text
        return cls(**fields)


class IssuedToken(TokenSchema):
    token: str = Field(description="The secret. It is not shown again.")


class TokenList(BaseModel):
    tokens: list[TokenSchema]
    next_cursor: str | None


class NewToken(Body):
    name: str
    scope: str = Field("full", description="`read-only`, `exec`, `agent` or `full`.")
    expires_in: StrictFloat | str = Field(
        DEFAULT_LIFETIME,
        description="Seconds, a duration like `30d` or `1y`, a last day in UTC, an ISO time, or `never`.",
    )
    spend_cap: str | None = None

    def options(self) -> dict[str, Any]:
        return dict(self) | {"spend_cap": None if self.spend_cap is None else parse_amount(self.spend_cap)}


class Rotation(Body):
    grace: StrictFloat | str | None = Field(
        None, description="How long the old secret goes on working, up to `7d`. By default it ends at once."
    )


@router.get("/tokens", response=TokenList, auth=ACCOUNT, summary="List your tokens, newest first")
def list_tokens(
    request: AccountRequest, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT
) -> TokenList:
    page = page_of(actions.visible_tokens(request.auth), cursor, limit)
    dependents = dependents_by_token(request.auth.user)
    return TokenList(
        tokens=[TokenSchema.of(token, dependents[token.id]) for token in page.rows],
        next_cursor=page.next_cursor,
    )


@router.post("/tokens", response={201: IssuedToken}, summary="Make a token")
@transaction.atomic
@creates
def create_token(request: ApiRequest, payload: NewToken, key: IdempotencyKey = "") -> IssuedToken:
    """The new token expires no later than the calling token, and is revoked with the calling token."""
    token, secret = actions.issue_token(actor=request.auth, **payload.options())
    return IssuedToken(**dict(TokenSchema.of(token, Dependents())), token=secret)


@router.post(
    "/tokens/{token}/rotate", response={201: IssuedToken}, auth=ANYWHERE, summary="Give a token a new secret"
)
@transaction.atomic
@creates
def rotate_token(
    request: ApiRequest, token: str, payload: Rotation | None = None, key: IdempotencyKey = ""
) -> IssuedToken:
    """The token keeps its id, its sandboxes and its spend cap. It then counts as made by the calling token."""
    actor, grace = request.auth, payload.grace if payload else None
    rotated, secret = actions.rotate_token(actor=actor, token=actions.find_token(actor, token), grace=grace)
    return IssuedToken(
        **dict(TokenSchema.of(rotated, dependents_by_token(actor.user)[rotated.id])), token=secret
    )


@router.delete("/tokens/{token}", response=TokenSchema, auth=ACCOUNT, summary="Revoke a token, by id or name")
def revoke_token(request: AccountRequest, token: str) -> TokenSchema:
    """The tokens, SSH keys and open invitations that the token created are revoked too. `dependents` lists them."""
    found = actions.find_token(request.auth, token)
    return TokenSchema.of(found, actions.revoke_token(actor=request.auth, token=found))
