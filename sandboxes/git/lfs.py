"""Git LFS through the proxy, with the basic transfer. See git-lfs's docs/api.

The git host answers a batch with an address and headers for each file. Those may hold the credential, so the guest
gets them only inside an encrypted ticket, which it sends back to the proxy for the transfer.
"""

import asyncio
import contextlib
import json
from typing import Any, Literal, TypeVar

import h11
import httpx
from pydantic import BaseModel, Field, ValidationError

from common.encryption import decrypt, encrypt
from common.errors import ApiError
from common.threads import in_thread
from sandboxes.git.access import RepositoryAccess, check_network, proxy_url
from sandboxes.git.guest_http import GuestHttp, discard
from sandboxes.git.remote import API_SECONDS, FETCH, PUSH, SILENCE_SECONDS
from sandboxes.models import Sandbox
from workspaces.audit.log import audit

LFS_TYPE = "application/vnd.git-lfs+json"
MAX_FILE_BYTES = 5 * 2**30
MAX_BATCH_FILES = 1000
MAX_REDIRECTS = 3

_TICKET = "Sandglass-Ticket"
_JSON = {"Accept": LFS_TYPE, "Content-Type": LFS_TYPE}

M = TypeVar("M", bound=BaseModel)
Step = Literal["download", "upload", "verify"]


class _File(BaseModel):
    oid: str = Field(pattern=r"^[0-9a-f]{64}$")
    size: int = Field(ge=0)


class _Batch(BaseModel):
    operation: Literal["download", "upload"]
    objects: list[_File] = Field(max_length=MAX_BATCH_FILES)


class _Action(BaseModel):
    href: str = Field(pattern=r"^https?://")
    header: dict[str, str] | None = None
    expires_in: int | None = None
    expires_at: str | None = None


class _Refusal(BaseModel):
    code: int


class _Answered(_File):
    authenticated: bool | None = None
    actions: dict[Step, _Action] | None = None
    error: _Refusal | None = None


class _Answer(BaseModel):
    objects: list[_Answered] = Field(max_length=MAX_BATCH_FILES)


class _Ticket(BaseModel):
    step: Step
    file: _File
    action: _Action
    needs_credential: bool


class LargeFiles:
    def __init__(self, http: GuestHttp, sandbox: Sandbox, path: str, access: RepositoryAccess) -> None:
        self._http, self._sandbox, self._path, self._access = http, sandbox, path, access
        self._remote = access.remote
        # A ticket is good only in this run, and for this repository.
        self._scope = f"{sandbox.run_id} {path}"

    async def handle(self, request: h11.Request, route: str) -> None:
        if route == "objects/batch":
            content = b"".join([chunk async for chunk in self._http.body(2**20)])
            await self._batch(_parsed(_Batch, content, "That is not a batch of up to 1,000 Git LFS files."))
        elif route == "transfer":
            header = dict(request.headers).get(_TICKET.lower().encode(), b"")
            await self._transfer(await in_thread(self._read_ticket, header))
        else:
            await discard(self._http.body(2**20))
            raise ApiError("not_found", "The git proxy does not serve Git LFS locks.")

    async def _batch(self, batch: _Batch) -> None:
        service, body = self._service_for(batch.operation), batch.model_dump() | {"transfers": ["basic"]}
        if service == PUSH:
            if any(file.size > MAX_FILE_BYTES for file in batch.objects):
                raise ApiError(
                    "too_large", f"The git proxy uploads files of up to {MAX_FILE_BYTES // 2**30} GiB."
                )
            body["ref"] = {"name": f"refs/heads/{self._sandbox.checkout.branch}"}
            size = sum(file.size for file in batch.objects)
            await in_thread(
                audit,
                self._sandbox.workspace,
                "repository.push_large",
                self._sandbox,
                count=len(batch.objects),
                size=size,
            )

        address, headers = (
            f"{self._remote.git_url}/info/lfs/objects/batch",
            _JSON | await self._remote.authorization(service),
        )
        async with self._remote.request("POST", address, API_SECONDS, headers=headers, json=body) as response:
            if response.status_code != 200:
                raise self._remote.error_for(response.status_code, "a Git LFS request")
            content = await self._remote.read_answer(response)
        answer = _parsed(_Answer, content, f"{self._remote.url} does not answer as Git LFS does.")
        objects = await in_thread(lambda: [self._for_guest(each) for each in answer.objects])
        await self._http.reply(200, LFS_TYPE, json.dumps({"transfer": "basic", "objects": objects}).encode())

    def _for_guest(self, answered: _Answered) -> dict[str, Any]:
        file = _File(oid=answered.oid, size=answered.size)
        if error := answered.error:
            return file.model_dump() | {
                "error": {"code": error.code, "message": "The git host refused this file."}
            }

        actions = {}
        for step, action in (answered.actions or {}).items():
            is_authorised = answered.authenticated or "authorization" in map(str.lower, action.header or {})
            needs_credential = not is_authorised and _same_origin(action.href, self._remote.url)
            ticket = _Ticket(step=step, file=file, action=action, needs_credential=needs_credential)
            actions[step] = action.model_dump(exclude_none=True) | {
                "href": f"{proxy_url(self._path)}/info/lfs/transfer",
                "header": {_TICKET: encrypt(ticket.model_dump(), also_under=self._scope)},
            }
        return file.model_dump() | {"authenticated": True} | ({"actions": actions} if actions else {})

    def _read_ticket(self, header: bytes) -> _Ticket:
        with contextlib.suppress(ApiError, ValueError):
            return _Ticket.model_validate(decrypt(header.decode(), also_under=self._scope))
        raise ApiError("forbidden", "That is not a ticket from this sandbox's git proxy.")

    async def _transfer(self, ticket: _Ticket) -> None:
        service, headers = self._service_for(ticket.step), httpx.Headers(ticket.action.header)
        headers.update(await self._remote.authorization(service) if ticket.needs_credential else {})
        if ticket.step != "upload":
            await discard(self._http.body(2**20))
        if ticket.step == "download":
            await self._download(ticket.action.href, headers)
        else:
            await self._send(ticket, headers)

    async def _send(self, ticket: _Ticket, headers: httpx.Headers) -> None:
        request: dict[str, Any] = {"json": ticket.file.model_dump()}
        if ticket.step == "upload":
            request = {"content": self._http.body(min(ticket.file.size, MAX_FILE_BYTES))}
            headers.pop("Transfer-Encoding", None)
            headers.update({"Content-Length": str(ticket.file.size)})
            headers.setdefault("Content-Type", "application/octet-stream")
        else:
            headers.update(_JSON)
        method = "PUT" if ticket.step == "upload" else "POST"
        async with self._remote.request(
            method, ticket.action.href, SILENCE_SECONDS, headers=headers, **request
        ) as response:
            if not response.is_success:
                raise self._remote.error_for(response.status_code, "a Git LFS upload")
        await self._http.reply(200, LFS_TYPE, b"{}")

    async def _download(self, address: str, headers: httpx.Headers) -> None:
        for _ in range(MAX_REDIRECTS + 1):
            if self._access.policy:
                await asyncio.to_thread(check_network, address, self._access.policy)
            async with self._remote.request("GET", address, SILENCE_SECONDS, headers=headers) as response:
                if response.status_code == 200:
                    return await self._http.reply_in_parts("application/octet-stream", response.aiter_bytes())
                if not response.next_request:
                    break
                target = str(response.next_request.url)
                address, headers = target, headers if _same_origin(target, address) else httpx.Headers()
        raise self._remote.error_for(response.status_code, "a Git LFS download")

    def _service_for(self, step: Step) -> str:
        if step != "download" and self._access.blocking_reason:
            raise ApiError("forbidden", f"This sandbox cannot push. {self._access.blocking_reason}")
        return FETCH if step == "download" else PUSH


def _same_origin(one: str, other: str) -> bool:
    return one.lower().split("/")[:3] == other.lower().split("/")[:3]


def _parsed(model: type[M], content: bytes | bytearray, otherwise: str) -> M:
    try:
        return model.model_validate_json(content)
    except ValidationError:
        raise ApiError("invalid", otherwise) from None
