"""The routes for a statement's PDF, and for the company that it is addressed to."""

from typing import Any

from django.http import StreamingHttpResponse
from ninja import Router, Schema
from pydantic import Field

from billing.access import visible_wallet
from billing.documents.actions import set_company
from billing.documents.downloads import statement_download
from billing.models import Company
from workspaces.web.api import ApiRequest, Body

router = Router(tags=["Billing"])


class CompanySchema(Schema):
    name: str
    address: str
    tax_id: str
    reference: str = Field(description="Such as a purchase order or a cost centre.")
    emails: list[str] = Field(description="Who gets each statement besides the owners and finance.")


class CompanyChanges(Body):
    """An omitted field stays unchanged."""

    name: str | None = None
    address: str | None = None
    tax_id: str | None = None
    reference: str | None = None
    emails: list[str] | None = None


@router.get("/billing/statements/{month}/pdf", summary="Download a month's statement as a PDF")
def download_statement(request: ApiRequest, month: str) -> StreamingHttpResponse:
    return statement_download(request.auth, month)


@router.get("/billing/company", response=CompanySchema, summary="Show whom statements are addressed to")
def show_company(request: ApiRequest) -> Any:
    return Company.of(visible_wallet(request.auth))


@router.patch("/billing/company", response=CompanySchema, summary="Change whom statements are addressed to")
def change_company(request: ApiRequest, payload: CompanyChanges) -> Any:
    return set_company(actor=request.auth, **dict(payload))
