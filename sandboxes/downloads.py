"""Ties a download to its reader's access to the sandbox that it comes from."""

from django.http import StreamingHttpResponse

from sandboxes.access import find_sandbox
from sandboxes.models import Sandbox
from workspaces.web.downloads import requiring


def ending_with_access(download: StreamingHttpResponse, sandbox: Sandbox) -> StreamingHttpResponse:
    return requiring(download, lambda actor: find_sandbox(actor, str(sandbox.id)))
