"""A statement's PDF as a download, for its page and for the API."""

from django.http import StreamingHttpResponse

from billing.access import find_month, visible_wallet
from billing.documents.pdf import file_name, statement_pdf
from billing.statements import statement_for
from workspaces.auth.actors import Actor
from workspaces.web.downloads import attachment


def statement_download(actor: Actor, month: str) -> StreamingHttpResponse:
    wallet = visible_wallet(actor)
    statement = statement_for(wallet, find_month(wallet, month))
    content = iter([statement_pdf(wallet, statement)])
    return attachment(content, name=file_name(wallet, statement), content_type="application/pdf")
