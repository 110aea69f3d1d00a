"""Fetches manifests and blobs from one registry, as the OCI distribution specification has it.

A registry is a stranger: every address that it names passes the address policy, and every answer has a limit.
"""

import asyncio
import base64
import contextlib
import hashlib
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import IO, Self, TypeVar
from urllib.request import parse_http_list, parse_keqv_list

import httpx

from common.errors import ApiError
from common.names import printable
from common.outbound import REGISTRIES
from common.retry_after import seconds_to_wait
from sandboxes.registries.references import DOCKER_HUB

SILENCE_SECONDS = 20.0
# A manifest or a token has this long in all, however slowly it trickles in.
DOCUMENT_SECONDS = 60.0
MAX_DOCUMENT_BYTES = 4 * 2**20
MAX_REDIRECTS = 5
PAUSES_SECONDS: tuple[float, ...] = (0.5, 2, 5)
MAX_RATE_LIMIT_SECONDS = 60

T = TypeVar("T")

_MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"
)


@dataclass(frozen=True)
class Endpoint:
    host: str
    username: str = ""
    password: str = field(default="", repr=False)
    uses_plain_http: bool = False


class _Transient(Exception):
    """A failure that may not happen again."""

    def __init__(self, cause: str, wait_seconds: float | None = None) -> None:
        super().__init__(cause)
        self.wait_seconds = wait_seconds


class RegistryClient:
    def __init__(
        self, endpoint: Endpoint, repository: str = "", say: Callable[[str], None] = lambda _: None
    ) -> None:
        self._endpoint, self._repository, self._say = endpoint, repository, say
        host = "registry-1.docker.io" if endpoint.host == DOCKER_HUB else endpoint.host
        try:
            self._base = httpx.URL(f"{'http' if endpoint.uses_plain_http else 'https'}://{host}/v2/")
        except httpx.InvalidURL:
            raise ApiError("invalid", f"{endpoint.host} is not a registry's address.") from None
        self._authorization = ""

    async def __aenter__(self) -> Self:
        self._http = REGISTRIES.client(timeout_seconds=SILENCE_SECONDS)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def check_credential(self) -> None:
        await self._retrying(lambda: self._document("", {}))

    async def manifest(self, tag_or_digest: str) -> bytes:
        path = f"{self._repository}/manifests/{tag_or_digest}"
        content = await self._retrying(lambda: self._document(path, {"Accept": _MANIFEST_TYPES}))
        if tag_or_digest.startswith("sha256:"):
            self._check_digest(hashlib.sha256(content).hexdigest(), tag_or_digest)
        return content

    async def blob(self, digest: str, size: int, file: IO[bytes]) -> None:
        """Writes the blob to an empty file. An interrupted download goes on from where it was."""
        hasher = hashlib.sha256()

        async def fetch() -> None:
            nonlocal hasher
            headers = {"Range": f"bytes={file.tell()}-"} if 0 < file.tell() < size else {}
            async with self._get(f"{self._repository}/blobs/{digest}", headers) as response:
                if response.status_code != httpx.codes.PARTIAL_CONTENT:
                    hasher = hashlib.sha256()
                    file.seek(0)
                    file.truncate()
                async for chunk in response.aiter_raw():
                    if file.tell() + len(chunk) > size:
                        raise self._error(f"sent more of {digest[:19]} than its manifest has it")
                    file.write(chunk)
                    hasher.update(chunk)

        await self._retrying(fetch, progress=file.tell)
        self._check_digest(hasher.hexdigest(), digest)

    def _check_digest(self, found: str, wanted: str) -> None:
        if f"sha256:{found}" != wanted:
            raise self._error(f"sent content with the wrong digest: sha256:{found} in place of {wanted}")

    async def _retrying(
        self, attempt: Callable[[], Awaitable[T]], progress: Callable[[], int] = lambda: 0
    ) -> T:
        failures, furthest = 0, 0
        while True:
            try:
                return await attempt()
            except (httpx.TimeoutException, TimeoutError):
                failure = _Transient("did not answer in time")
                # Each such attempt takes long, so it counts double.
                failures += 1
            except httpx.HTTPError as error:
                failure = _Transient(
                    f"could not be reached ({printable(str(error))[:200] or 'connection lost'})"
                )
            except _Transient as error:
                failure = error

            if progress() > furthest + 2**20:
                failures, furthest = 0, progress()
            if failures >= len(PAUSES_SECONDS):
                raise self._error(str(failure))
            seconds = failure.wait_seconds or PAUSES_SECONDS[failures]
            self._say(f"{self._endpoint.host} {failure}. Trying again in {seconds:g} s.")
            failures += 1
            await asyncio.sleep(seconds)

    async def _document(self, path: str, headers: dict[str, str]) -> bytes:
        async with asyncio.timeout(DOCUMENT_SECONDS), self._get(path, headers) as response:
            return await self._read(response)

    async def _read(self, response: httpx.Response) -> bytes:
        content = bytearray()
        async for chunk in response.aiter_raw():
            if len(content := content + chunk) > MAX_DOCUMENT_BYTES:
                raise self._error(f"sent a document of over {MAX_DOCUMENT_BYTES // 2**20} MiB")
        return bytes(content)

    @contextlib.asynccontextmanager
    async def _get(self, path: str, headers: dict[str, str]) -> AsyncIterator[httpx.Response]:
        response = await self._send_to_registry(path, headers)
        try:
            if response.status_code == httpx.codes.UNAUTHORIZED and not response.history:
                await response.aclose()
                await self._sign_in(response.headers.get("WWW-Authenticate", ""))
                response = await self._send_to_registry(path, headers)
            self._check_status(response)
            yield response
        finally:
            await response.aclose()

    async def _send_to_registry(self, path: str, headers: dict[str, str]) -> httpx.Response:
        try:
            return await self._send(self._base.join(f"./{path}"), headers, self._authorization)
        except httpx.ConnectError as error:
            # As for Docker, a registry on the machine's own loopback needs no TLS.
            if self._base.scheme == "http" or "SSL" not in str(error) or not await self._is_on_loopback():
                raise
        self._base = self._base.copy_with(scheme="http")
        return await self._send_to_registry(path, headers)

    async def _is_on_loopback(self) -> bool:
        addresses = await asyncio.to_thread(REGISTRIES.addresses_of, self._base)
        return bool(addresses) and all(ip_address(each).is_loopback for each in addresses)

    async def _send(self, url: httpx.URL, headers: dict[str, str], authorization: str) -> httpx.Response:
        """Follows redirects, and sends the credential to the first origin alone."""
        origin, history = (url.scheme, url.netloc), list[httpx.Response]()
        for _ in range(MAX_REDIRECTS + 1):
            if url.scheme not in ("https", self._base.scheme):
                raise self._error("named an address that is not HTTPS")
            is_own = authorization and (url.scheme, url.netloc) == origin
            fields = (
                headers
                | {"Accept-Encoding": "identity"}
                | ({"Authorization": authorization} if is_own else {})
            )
            response = await self._http.send(
                self._http.build_request("GET", url, headers=fields), stream=True
            )
            if not response.next_request:
                response.history = [] if (url.scheme, url.netloc) == origin else history
                return response
            await response.aclose()
            url, history = response.next_request.url, [*history, response]
        raise self._error(f"redirected more than {MAX_REDIRECTS} times")

    async def _sign_in(self, challenge: str) -> None:
        endpoint, (scheme, _, rest) = self._endpoint, challenge.partition(" ")
        secret = base64.b64encode(f"{endpoint.username}:{endpoint.password}".encode()).decode()
        self._authorization = basic = f"Basic {secret}" if endpoint.password else ""
        if scheme.lower() != "bearer":
            return

        try:
            fields = parse_keqv_list(parse_http_list(rest))
            asked = {
                "service": fields.get("service"),
                "scope": self._repository and f"repository:{self._repository}:pull",
            }
            url = httpx.URL(fields["realm"]).copy_merge_params(
                {key: value for key, value in asked.items() if value}
            )
            async with (
                asyncio.timeout(DOCUMENT_SECONDS),
                contextlib.aclosing(await self._send(url, {}, basic)) as response,
            ):
                self._check_status(response)
                answer = json.loads(await self._read(response))
            token = answer.get("token") or answer["access_token"]
            if not re.fullmatch(r"[!-~]{1,32768}", token):
                raise ValueError
        except (LookupError, ValueError, TypeError, AttributeError, RecursionError, httpx.InvalidURL):
            raise self._error("asked for a token in a way that makes no sense") from None
        self._authorization = f"Bearer {token}"

    def _check_status(self, response: httpx.Response) -> None:
        status = response.status_code
        if status == httpx.codes.TOO_MANY_REQUESTS:
            seconds = seconds_to_wait(response.headers.get("Retry-After"), most=86400)
            if (seconds or 0) > MAX_RATE_LIMIT_SECONDS:
                raise self._error(
                    f"is limiting the rate of pulls, and asks for a wait of {seconds:,} seconds"
                )
            raise _Transient("is limiting the rate of pulls", seconds)
        if status >= 500 or status == httpx.codes.REQUEST_TIMEOUT:
            raise _Transient(f"failed with status {status}")
        if status in (401, 403):
            raise self._refusal()
        if status == httpx.codes.NOT_FOUND:
            raise self._error(
                f"has no such image or tag in {self._repository}" if self._repository else "is not a registry"
            )
        if not response.is_success:
            raise self._error(f"answered with status {status}")

    def _refusal(self) -> ApiError:
        what = f" for {self._repository}, or has no such image" if self._repository else ""
        if self._endpoint.password:
            return self._error(f"refused the password of {self._endpoint.username}{what}")
        return ApiError(
            "image_error",
            f"The registry {self._endpoint.host} wants a password{what}.",
            api_advice="An admin can store one with `sandglass registries add`.",
            page_advice="An admin can store one under Images, Registries.",
        )

    def _error(self, cause: str) -> ApiError:
        return ApiError("image_error", f"The registry {self._endpoint.host} {cause}.")
