"""The routes that log the CLI in and out."""

from datetime import datetime
from typing import Any, Literal

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse
from ninja import Router
from pydantic import BaseModel, Field

from workspaces.auth.dependents import Dependents
from workspaces.login import cli_logins
from workspaces.tokens import actions
from workspaces.tokens.api import DependentsSchema
from workspaces.web.api import ACCOUNT, AccountRequest, Body

router = Router(tags=["Tokens"])


class NewLogin(Body):
    machine: str = Field(description="The machine's name, shown to the person who approves the login.")


class LoginSchema(BaseModel):
    code: str
    url: str
    secret: str
    expires_at: datetime


class LoginSecret(Body):
    secret: str


class LoginState(BaseModel):
    state: Literal["pending", "approved"]
    token: str | None


class Logout(BaseModel):
    revoked: bool
    dependents: DependentsSchema


@router.post("/logins", response=LoginSchema, auth=None, summary="Begin a login that a browser approves")
def begin_login(request: HttpRequest, payload: NewLogin) -> LoginSchema:
    login, secret = cli_logins.begin_login(machine=payload.machine, address=request.META.get("REMOTE_ADDR"))
    url = settings.PUBLIC_URL + reverse("approve_login")
    return LoginSchema(code=str(login), url=url, secret=secret, expires_at=login.expires_at)


@router.post("/logins/token", response=LoginState, auth=None, summary="Collect a login's token")
def collect_token(request: HttpRequest, payload: LoginSecret) -> Any:
    """Poll every second or two. The token is returned only once."""
    token = cli_logins.collect_token(payload.secret, address=request.META.get("REMOTE_ADDR"))
    return {"state": "approved" if token else "pending", "token": token}


@router.post("/logout", response=Logout, auth=ACCOUNT, summary="Revoke this token, if a login made it")
def log_out(request: AccountRequest) -> Logout:
    """Everything that the token created is revoked with it, and is listed in `dependents`."""
    token = request.auth.token
    assert token
    revoked = actions.revoke_token(actor=request.auth, token=token) if token.is_login else Dependents()
    return Logout(revoked=token.is_login, dependents=DependentsSchema.of(revoked))
