"""Makes git and API requests to one repository's git host, with the credential added.

An error response is never passed on unchanged, since it could contain the credential. The `ApiError` that replaces it
has `retry_after` if trying again can help.
"""

import base64
import contextlib
import json
import re
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx
import jwt

from common.errors import ApiError
from common.outbound import GIT
from common.quantities import format_seconds
from sandboxes.git.names import is_azure_devops, is_github_cloud
from sandboxes.git.packets import Packets
from sandboxes.git.rate_limits import rate_limit_seconds

FETCH, PUSH = "git-upload-pack", "git-receive-pack"

API_SECONDS = 20
SILENCE_SECONDS = 600
MAX_ANSWER_BYTES = 8 * 1024 * 1024
MAX_BRANCHES = 200_000
# GitHub's tokens last for an hour.
MINTED_SECONDS = 45 * 60
RETRY_SECONDS = 5

_GITHUB_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_minted: dict[tuple[str, ...], tuple[float, str]] = {}


@dataclass(frozen=True)
class Credential:
    """A token, or a GitHub App's id and private key, or nothing for a public repository."""

    token: str = field(default="", repr=False)
    username: str = ""
    app_id: str = ""
    private_key: str = field(default="", repr=False)


@dataclass(frozen=True)
class Branches:
    default: str | None
    # The commit of each branch, by the branch's name.
    names: dict[str, str]

    def commit_of(self, branch: str) -> str:
        """A branch that does not exist yet would begin at the default one. An empty repository has no commit."""
        return self.names.get(branch) or self.names.get(self.default or "", "")


@dataclass(frozen=True)
class Remote:
    url: str
    credential: Credential | None = None
    is_github: bool = False
    may_change_workflows: bool = False

    @property
    def owner(self) -> str:
        return self.url.rsplit("/", 2)[1]

    @property
    def git_url(self) -> str:
        """Azure DevOps would treat ".git" as part of the name."""
        return self.url if is_azure_devops(self.url) else f"{self.url}.git"

    async def authorization(self, service: str) -> dict[str, str]:
        """The header that lets git fetch or push, if there is a credential."""
        if not self.credential:
            return {}
        workflows = {"workflows": "write"} if self.may_change_workflows else {}
        token = await self._token(
            {"contents": "write", **workflows} if service == PUSH else {"contents": "read"}
        )
        pair = f"{self.credential.username or 'x-access-token'}:{token}"
        return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}

    @contextlib.asynccontextmanager
    async def git(
        self,
        service: str,
        *,
        body: AsyncIterator[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        silence_seconds: float = SILENCE_SECONDS,
    ) -> AsyncIterator[httpx.Response]:
        """Makes a request to a git service. Without a body, it asks for the service's refs and capabilities."""
        headers = {**(headers or {}), "User-Agent": "git/2 (Sandglass)", **await self.authorization(service)}

        method, path, kind = "GET", f"info/refs?service={service}", "advertisement"
        if body is not None:
            method, path, kind = "POST", service, "result"
            headers["Content-Type"] = f"application/x-{service}-request"
            headers["Accept"] = f"application/x-{service}-result"

        address = f"{self.git_url}/{path}"
        async with self.request(method, address, silence_seconds, headers=headers, content=body) as response:
            if response.status_code != 200:
                raise self.error_for(response.status_code, "a push" if service == PUSH else "a fetch")
            if not response.headers.get("Content-Type", "").startswith(f"application/x-{service}-{kind}"):
                raise ApiError("invalid", f"{self.url} does not answer as a git repository.", field="repo")
            yield response

    async def branches(self, service: str = FETCH) -> Branches:
        default, names = None, dict[str, str]()
        async with self.git(service, silence_seconds=API_SECONDS) as response:
            packets = Packets(response.aiter_bytes())
            await packets.read()
            await packets.read()
            for _ in range(MAX_BRANCHES):
                line, _, capabilities = (await packets.read() or b"").decode(errors="replace").partition("\0")
                commit, _, ref = line.strip().partition(" ")
                if head := re.search(r"symref=HEAD:refs/heads/(\S+)", capabilities):
                    default = head[1]
                # Refs arrive sorted, so the many refs of pull requests and tags come after the branches and can be
                # skipped.
                if not line or ref > "refs/heads0":
                    return Branches(default, names)
                if ref.startswith("refs/heads/"):
                    names[ref.removeprefix("refs/heads/")] = commit[:64]
        raise ApiError("too_large", f"{self.url} has over {MAX_BRANCHES:,} branches.", field="repo")

    async def api(
        self, method: str, path: str, body: Any = None, *, tolerating: tuple[int, ...] = (), **query: Any
    ) -> Any:
        """Calls the repository's pull request API. Returns None for a status in `tolerating`."""
        token = await self._token({"contents": "read", "pull_requests": "write"})
        status, answer = await self._call(method, self._api_path(path), token, json=body, params=query)
        if status in tolerating:
            return None
        if status >= 300:
            raise self.error_for(status, "a call about pull requests")
        return answer

    async def file(self, name: str) -> bytes:
        """Reads a small file on the default branch. It is empty if there is none, or if the host has another API."""
        token = await self._token({"contents": "read"})
        _, answer = await self._call("GET", self._api_path(f"/contents/{name}"), token)
        with contextlib.suppress(KeyError, TypeError, ValueError):
            return base64.b64decode(answer["content"])
        return b""

    async def _token(self, permissions: dict[str, str]) -> str:
        credential = self.credential or Credential()
        if not credential.app_id:
            return credential.token

        key = (self.url, credential.app_id, credential.private_key, str(permissions))
        for stale in [each for each, (until, _) in list(_minted.items()) if until < time.time()]:
            _minted.pop(stale, None)
        if not (minted := _minted.get(key)):
            minted = _minted[key] = (time.time() + MINTED_SECONDS, await self._mint(credential, permissions))
        return minted[1]

    async def _mint(self, app: Credential, permissions: dict[str, str]) -> str:
        """Creates a GitHub App token for this repository only, with no more permissions than the request needs."""
        # GitHub allows ten minutes, and advises backdating by a minute in case the clocks differ.
        claims = {"iss": app.app_id, "iat": int(time.time()) - 60, "exp": int(time.time()) + 480}
        proof = jwt.encode(claims, app.private_key, algorithm="RS256")
        status, answer = await self._call("GET", self._api_path("/installation"), proof)
        if status == 200 and isinstance(answer, dict):
            wanted = {"repositories": [self.url.rpartition("/")[2]], "permissions": permissions}
            path = f"/app/installations/{answer.get('id')}/access_tokens"
            status, answer = await self._call("POST", path, proof, json=wanted)
        if status == 201 and isinstance(answer, dict):
            return str(answer.get("token"))

        needs = " and ".join(
            f"{level} access to {name.replace('_', ' ')}" for name, level in permissions.items()
        )
        message = (
            f"GitHub answered {status} when asked for a token. Check the App's id and key, "
            f"and that it is installed on {self.url} with {needs}."
        )
        raise ApiError("git_error", message)

    def _api_path(self, path: str) -> str:
        return f"/repos/{self.owner}/{self.url.rpartition('/')[2]}{path}"

    async def _call(self, method: str, path: str, token: str, **request: Any) -> tuple[int, Any]:
        site = self.url.rsplit("/", 2)[0]
        if is_github_cloud(self.url):
            address = site.replace("://", "://api.") + path
        else:
            address = f"{site}/api/{'v3' if self.is_github else 'v1'}{path}"
        headers = {"Authorization": f"Bearer {token}", **(_GITHUB_HEADERS if self.is_github else {})}

        async with self.request(method, address, API_SECONDS, headers=headers, **request) as response:
            if not response.is_success:
                return response.status_code, None
            content = await self.read_answer(response)
        try:
            return response.status_code, json.loads(content)
        except ValueError:
            raise ApiError("git_error", f"{site} does not answer as GitHub or Gitea does.") from None

    async def read_answer(self, response: httpx.Response) -> bytearray:
        content = bytearray()
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > MAX_ANSWER_BYTES:
                raise ApiError("git_error", f"The host of {self.url} gave an answer of over 8 MiB.")
        return content

    @contextlib.asynccontextmanager
    async def request(
        self, method: str, address: str, seconds: float, **request: Any
    ) -> AsyncIterator[httpx.Response]:
        try:
            async with (
                GIT.client(timeout_seconds=seconds) as client,
                client.stream(method, address, **request) as response,
            ):
                await self._raise_if_busy(response)
                yield response
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = str(error)[:200] if isinstance(error, httpx.ConnectError) else type(error).__name__
            message = f"The connection to {self.url} failed ({cause})."
            raise ApiError("git_error", message, retry_after=RETRY_SECONDS) from None

    async def _raise_if_busy(self, response: httpx.Response) -> None:
        if seconds := await rate_limit_seconds(response):
            message = f"The host of {self.url} is limiting requests. Try again in {format_seconds(seconds)}."
            raise ApiError("rate_limited", message, retry_after=seconds)
        if response.is_server_error:
            message = f"{self.url} answered {response.status_code}. Try again later."
            raise ApiError("git_error", message, field="repo", retry_after=RETRY_SECONDS)

    def error_for(self, status: int, what: str) -> ApiError:
        cause = f"{self.url} answered {status} to {what}."
        if 300 <= status < 400:
            advice = "The repository may have moved. Use its current address."
        # Azure DevOps answers 203, with its sign-in page.
        elif status not in (203, 401, 403, 404):
            advice = "Try again later."
        elif self.credential:
            advice = "Check the address, and that the credential is still valid and allows this."
        else:
            return ApiError(
                "git_error",
                f"{cause} If it is private, an admin can register it under Workspace.",
                api_advice="`sandglass repos add` does that too.",
                field="repo",
            )
        return ApiError("git_error", f"{cause} {advice}", field="repo")
