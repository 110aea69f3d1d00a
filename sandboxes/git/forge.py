"""Pull requests and their comments. GitHub's API and Gitea's agree on nearly all that is needed."""

from typing import Any
from urllib.parse import quote

from common.errors import ApiError
from sandboxes.git.remote import Remote

# The statuses with which Gitea and GitHub say that the pull request is already open.
_EXISTS = (409, 422)


async def open_pull_request(remote: Remote, *, head: str, base: str, title: str, body: str) -> str:
    """Returns the pull request's URL. A repeated call finds the pull request that is already open."""
    wanted = {"head": head, "base": base, "title": title, "body": body}
    answer = await remote.api("POST", "/pulls", wanted, tolerating=_EXISTS)
    if answer is None and remote.is_github:
        found = await remote.api("GET", "/pulls", head=f"{remote.owner}:{head}", base=base, state="open")
        answer = found[0] if found and isinstance(found, list) else None
    elif answer is None:
        answer = await remote.api("GET", f"/pulls/{quote(base, safe='')}/{quote(head)}", tolerating=(404,))

    if answer is None:
        raise ApiError("git_error", f"{remote.url} would not open a pull request from {head} into {base}.")
    return _link(remote, answer)


async def write_comment(remote: Remote, number: int, body: str, *, replacing: int | None) -> tuple[int, str]:
    """Returns the comment's id and URL. If the comment to replace has been deleted, writes a new one."""
    answer = None
    if replacing:
        answer = await remote.api("PATCH", f"/issues/comments/{replacing}", {"body": body}, tolerating=(404,))
    if answer is None:
        if await remote.api("GET", f"/pulls/{number}", tolerating=(404,)) is None:
            message = f"{remote.url} has no pull request {number}, or its credential may not see it."
            raise ApiError("not_found", message)
        answer = await remote.api("POST", f"/issues/{number}/comments", {"body": body})

    link = _link(remote, answer)
    return answer["id"], link


def _link(remote: Remote, answer: Any) -> str:
    match answer:
        case {"id": int(number), "html_url": str(link)} if 0 < number < 2**63 and link.isprintable():
            if link.startswith(("https://", "http://")):
                return link[:1000]
    raise ApiError("git_error", f"The host of {remote.url} does not answer as GitHub or Gitea does.")
