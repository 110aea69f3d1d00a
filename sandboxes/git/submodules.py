"""Finds the registered repositories that are submodules of a sandbox's own.

Only default branches count. A sandbox can write to its own branch, and could otherwise name any registered repository.
"""

import contextlib
import re
from urllib.parse import urljoin

from asgiref.sync import async_to_sync

from common.errors import ApiError
from sandboxes.git.access import remote_of
from sandboxes.git.models import Repository
from sandboxes.git.names import clean_repository
from sandboxes.models import Checkout

MAX_SUBMODULES = 50

_URL = re.compile(r"""^[ \t]*url[ \t]*=[ \t]*"?([^\s"#;]{1,500})""", re.MULTILINE | re.IGNORECASE)


def find_submodules(checkout: Checkout) -> list[dict[str, str]]:
    """Each has the registered `url`, and the address that git will ask for as `written`."""
    registered = {
        each.url.lower(): each for each in Repository.objects.filter(workspace=checkout.sandbox.workspace_id)
    }
    if len(registered) < 2 or not (top := registered.get(checkout.repo_url.lower())):
        return []

    found: dict[str, Repository] = {}
    parents = [(top, f"{checkout.repo_url}.git")]
    for parent, origin in parents:
        for written in _addresses_in(parent, origin):
            with contextlib.suppress(ApiError):
                child = registered.get(clean_repository(written).lower())
                if child and child != top and written not in found and len(found) < MAX_SUBMODULES:
                    found[written] = child
                    parents.append((child, written))
    return [{"url": child.url, "written": written} for written, child in found.items()]


def _addresses_in(repository: Repository, origin: str) -> list[str]:
    try:
        text = async_to_sync(remote_of(repository).file)(".gitmodules").decode(errors="replace")
    except ApiError as error:
        if error.retry_after:
            raise
        return []
    return [_resolved(url, origin) for url in _URL.findall(text) if url.isprintable()]


def _resolved(url: str, origin: str) -> str:
    """git takes a relative address from the parent's own, which may be an SSH address."""
    if not url.startswith(("./", "../")):
        return url
    site, path = re.fullmatch(r"(\w+://[^/]+/|[^:]*:|)(.*)", origin).groups()  # type: ignore[union-attr]
    return site + urljoin(f"/{path}/", url).strip("/")
