"""What all API routes share: authentication, request bodies and common parameters."""

from typing import Annotated, Any
from urllib.parse import parse_qs

from django.http import HttpRequest
from ninja import Header, Query
from ninja.security import HttpBearer
from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, model_validator

from common.errors import refuse_unknown
from common.paging import MAX_LIMIT
from workspaces.auth.actors import AccountActor, Actor, limit_requests
from workspaces.auth.authentication import authenticate, authenticate_account

IdempotencyKey = Annotated[str, Header(alias="Idempotency-Key", max_length=255)]
Limit = Annotated[int, Query(ge=1, le=MAX_LIMIT)]
# The description of a route whose body is raw bytes.
BYTES_BODY = {
    "requestBody": {
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    }
}


class ApiRequest(HttpRequest):
    auth: Actor


class AccountRequest(HttpRequest):
    auth: AccountActor


class TokenAuth(HttpBearer):
    def __init__(self, *, anywhere: bool = False) -> None:
        super().__init__()
        self._anywhere = anywhere

    def __call__(self, request: HttpRequest) -> Actor:
        return self.authenticate(request, request.headers.get("Authorization", ""))

    def authenticate(self, request: HttpRequest, token: str) -> Actor:
        workspace, address = request.headers.get("Sandglass-Workspace"), request.META.get("REMOTE_ADDR")
        actor = authenticate(token, workspace, address, anywhere=self._anywhere)
        limit_requests(actor)
        return actor


def authenticate_again(request: ApiRequest) -> Actor:
    """Checks the request's token once more, after a wait in which it may have been revoked."""
    return authenticate(request.headers["Authorization"], request.auth.workspace.name, request.auth.address)


class AccountAuth(HttpBearer):
    def __call__(self, request: HttpRequest) -> AccountActor:
        return self.authenticate(request, request.headers.get("Authorization", ""))

    def authenticate(self, request: HttpRequest, token: str) -> AccountActor:
        limit_requests(actor := authenticate_account(token, request.META.get("REMOTE_ADDR")))
        return actor


# For routes that work in any of the caller's workspaces.
ANYWHERE = TokenAuth(anywhere=True)
# For routes about the caller's own account, which work even if the caller is in no workspace.
ACCOUNT = AccountAuth()


def _stop_at_first_error(schema: Any) -> None:
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "dict"):
            schema["fail_fast"] = True
        schema = list(schema.values())
    for part in schema if isinstance(schema, list | tuple) else ():
        _stop_at_first_error(part)


class Body(BaseModel):
    """A request body. A misspelt field is an error, and is never silently ignored.

    Validation stops at the first error, since Pydantic would otherwise build one for every unknown field and item.
    """

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, given: Any) -> Any:
        if isinstance(given, dict):
            refuse_unknown(given, [field.alias or name for name, field in cls.model_fields.items()], "field")
        return given

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type[BaseModel], handler: GetCoreSchemaHandler) -> Any:
        _stop_at_first_error(schema := handler(source))
        return schema


def raw_query_value(request: HttpRequest, name: str, default: str = "") -> str:
    """Returns a query parameter with any bytes that are not UTF-8 intact. Django would replace those bytes."""
    return parse_qs(request.META.get("QUERY_STRING", ""), errors="surrogateescape").get(name, [default])[0]
