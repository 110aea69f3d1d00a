"""What every route has in common: who is calling, and how a body and a page are given."""

from typing import Annotated

from django.http import HttpRequest
from ninja import Header, Query
from ninja.security import HttpBearer
from pydantic import BaseModel, ConfigDict

from workspaces.actors import Actor
from workspaces.credentials.tokens import authenticate
from workspaces.paging import MAX_LIMIT
from workspaces.rates import limit_requests

IdempotencyKey = Annotated[str, Header(alias="Idempotency-Key", max_length=255)]
Limit = Annotated[int, Query(description=f"From 1 to {MAX_LIMIT}.")]


class ApiRequest(HttpRequest):
    auth: Actor


class TokenAuth(HttpBearer):
    def __call__(self, request: HttpRequest) -> Actor:
        return self.authenticate(request, request.headers.get("Authorization", ""))

    def authenticate(self, request: HttpRequest, token: str) -> Actor:
        actor = authenticate(
            token, request.headers.get("Sandglass-Workspace"), request.META.get("REMOTE_ADDR")
        )
        limit_requests(actor)
        return actor


class Body(BaseModel):
    """A misspelt field is refused, and never silently ignored."""

    model_config = ConfigDict(extra="forbid")
