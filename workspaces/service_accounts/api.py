"""The routes for service accounts."""

from datetime import datetime

from django.db import transaction
from ninja import Router
from pydantic import BaseModel, Field

from common.amounts import DecimalText
from workspaces.models import Role, Scope
from workspaces.service_accounts import actions
from workspaces.tokens.api import NewToken, Rotation
from workspaces.web.api import ApiRequest, IdempotencyKey
from workspaces.web.idempotency import creates

router = Router(tags=["People"])


class ServiceAccountSchema(BaseModel):
    name: str
    email: str = Field(description="What sandboxes, usage, budgets and the audit log know the account by.")
    role: Role
    scope: Scope
    hint: str
    spend_cap: DecimalText | None
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None
    token: str | None = Field(description="The secret. Only creating and rotating return it.")

    @classmethod
    def of(cls, account: actions.ServiceAccount, secret: str | None = None) -> "ServiceAccountSchema":
        names = ("name", "scope", "hint", "created_at", "expires_at", "last_used_at")
        return cls(
            **{name: getattr(account.token, name) for name in names},
            email=account.membership.user.email,
            role=Role(account.membership.role),
            spend_cap=account.token.spend_cap_text,
            token=secret,
        )


class ServiceAccountList(BaseModel):
    service_accounts: list[ServiceAccountSchema]


class NewServiceAccount(NewToken):
    role: str = Field(description="`admin`, `developer`, `member` or `finance`.")


@router.get("/service-accounts", response=ServiceAccountList, summary="List the service accounts")
def list_service_accounts(request: ApiRequest) -> ServiceAccountList:
    found = actions.visible_accounts(request.auth)
    return ServiceAccountList(service_accounts=[ServiceAccountSchema.of(each) for each in found])


@router.post("/service-accounts", response={201: ServiceAccountSchema}, summary="Create a service account")
@transaction.atomic
@creates
def create_service_account(
    request: ApiRequest, payload: NewServiceAccount, key: IdempotencyKey = ""
) -> ServiceAccountSchema:
    """The account belongs to the workspace, so it outlasts the person and the token that created it."""
    return ServiceAccountSchema.of(*actions.create_account(actor=request.auth, **payload.options()))


@router.post(
    "/service-accounts/{account}/rotate",
    response={201: ServiceAccountSchema},
    summary="Give a service account's token a new secret",
)
@transaction.atomic
@creates
def rotate_service_account(
    request: ApiRequest, account: str, payload: Rotation | None = None, key: IdempotencyKey = ""
) -> ServiceAccountSchema:
    grace = payload.grace if payload else None
    return ServiceAccountSchema.of(*actions.rotate_account(actor=request.auth, name=account, grace=grace))


@router.delete(
    "/service-accounts/{account}", response=ServiceAccountSchema, summary="Delete a service account"
)
def delete_service_account(request: ApiRequest, account: str) -> ServiceAccountSchema:
    return ServiceAccountSchema.of(actions.delete_account(actor=request.auth, name=account))
