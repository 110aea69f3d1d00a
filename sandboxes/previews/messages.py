"""Reads a visitor's request, and changes requests and responses on their way between the visitor and the guest."""

import re
from functools import cached_property
from typing import NamedTuple

import h11
from django.conf import settings

from hypervisor.protocol.http_relay import AnyResponse, Headers, ResponseEditor, headers_of, without
from sandboxes.previews.addresses import LINK_PARAMETER, LINK_PREFIX, Address
from workspaces.tokens.issuing import TOKEN_PREFIX

PASS_COOKIE, NONCE_COOKIE = "sandglass_preview", "sandglass_preview_nonce"
TOKEN_HEADER = b"sandglass-token"

_LINK_IN_QUERY = re.compile(rb"(?<=[?&])%s=([^&]*)&?" % LINK_PARAMETER.encode())
_COOKIE_DOMAIN = re.compile(rb";\s*domain\s*(=[^;]*)?(?=;|$)", re.IGNORECASE)
# As in Location, Link or Refresh, but not in the query of another URL.
_LOCAL_ORIGIN = re.compile(
    rb"(^|[<\s]|;\s*url=)http://(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(?::(\d{1,5}))?(?![\w.:@-])",
    re.IGNORECASE,
)
_HOP_BY_HOP = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te")
# A dev server checks these as it checks `Host`.
_FORWARDING = (b"forwarded", b"x-real-ip", b"x-forwarded-")
# These would act on the proxy in front of the portal, or on the whole domain.
_NOT_FROM_GUESTS = (b"alt-svc", b"clear-site-data", b"x-accel-", b"x-sendfile", b"sandglass-error")


class Credential(NamedTuple):
    # An API token, the secret of a share link, or a pass. Empty if there is none.
    secret: str
    # A browser sends a cookie whichever page has caused the request.
    is_cookie: bool = False


class PreviewRequest:
    def __init__(self, request: h11.Request, address: Address, caller: str) -> None:
        self.raw, self.address, self.caller = request, address, caller
        self.origin = address.origin
        self._values = dict(request.headers)
        self.target = _without_link(request.target)

    def header(self, name: bytes) -> str:
        return self._values.get(name, b"").decode("latin-1")

    def cookie(self, name: str) -> str:
        """A neighbour can add a cookie of the same name only without HTTPS, and one that it adds is newer."""
        wanted = f"{cookie_name(name)}=".encode()
        return next(
            (each[len(wanted) :].decode("latin-1") for each in self._cookies if each.startswith(wanted)), ""
        )

    @property
    def link_in_query(self) -> str:
        found = _LINK_IN_QUERY.search(self.raw.target)
        return found[1].decode() if found else ""

    @property
    def credential(self) -> Credential:
        given = self.header(TOKEN_HEADER).removeprefix("Bearer ") or self._own_bearer or self.link_in_query
        return Credential(given) if given else Credential(self.cookie(PASS_COOKIE), is_cookie=True)

    @property
    def wants_html(self) -> bool:
        return "text/html" in self.header(b"accept")

    @property
    def is_navigation(self) -> bool:
        """Whether a browser is loading this as a page of its own, and not into another."""
        if self.raw.method != b"GET":
            return False
        if destination := self.header(b"sec-fetch-dest"):
            return destination == "document"
        return self.wants_html and not self.header(b"origin")

    @property
    def is_from_another_origin(self) -> bool:
        """Previews under one domain are one site to a browser, so a cookie's SameSite does not keep them apart."""
        if self.is_navigation:
            return False
        if site := self.header(b"sec-fetch-site"):
            return site not in ("same-origin", "none")
        source = self.header(b"origin") or self.header(b"referer") or self.origin
        return not f"{source}/".startswith(f"{self.origin}/")

    def for_guest(self, *, keeps_host: bool) -> h11.Request:
        """By default the server sees what it would see if the visitor's browser ran beside it."""
        dropped = (*_HOP_BY_HOP, TOKEN_HEADER, b"cookie", *([b"authorization"] if self._own_bearer else []))
        # In HTTP/2, later requests would pass unread, with their tokens.
        upgrade = "" if "h2" in self.header(b"upgrade").lower() else self.header(b"upgrade")
        dropped += () if upgrade else (b"upgrade", b"http2-settings")
        origin, port = self.origin.encode(), self.address.port
        local = b"localhost" if port == 80 else b"localhost:%d" % port
        headers: Headers = []
        for name, value in without(headers_of(self.raw), *dropped):
            if (key := name.lower()) in (b"origin", b"referer"):
                value = (
                    _without_link(value)
                    if keeps_host
                    else _moved(_without_link(value), origin, b"http://" + local)
                )
            if not key.startswith(_FORWARDING):
                headers.append((name, local if key == b"host" and not keeps_host else value))

        if cookies := [each for each in self._cookies if not _is_ours(each)]:
            headers.append((b"Cookie", b"; ".join(cookies)))
        if upgrade:
            headers.append((b"Connection", b"Upgrade"))
        if keeps_host:
            scheme, _, host = origin.partition(b"://")
            forwarded = {b"For": self.caller.encode(), b"Host": host, b"Proto": scheme}
            headers += [(b"X-Forwarded-" + name, value) for name, value in forwarded.items()]
        return h11.Request(method=self.raw.method, target=self.target, headers=headers)

    @cached_property
    def _cookies(self) -> list[bytes]:
        lines = (value for name, value in self.raw.headers if name == b"cookie")
        return [each.strip() for line in lines for each in line.split(b";") if each.strip()]

    @cached_property
    def _own_bearer(self) -> str:
        """Any other Authorization header is the app's."""
        scheme, _, secret = self.header(b"authorization").partition(" ")
        is_own = scheme.lower() == "bearer" and secret.strip().startswith((TOKEN_PREFIX, LINK_PREFIX))
        return secret.strip() if is_own else ""


class PreviewEditor(ResponseEditor):
    def __init__(self, request: PreviewRequest, *, is_public: bool) -> None:
        self._request, self._is_public = request, is_public

    def head(self, response: AnyResponse) -> AnyResponse:
        headers: Headers = []
        for name, value in without(headers_of(response), *_HOP_BY_HOP):
            key = name.lower()
            if key.startswith(_NOT_FROM_GUESTS) or (key == b"set-cookie" and _is_ours(value)):
                continue
            if key == b"set-cookie":
                headers.append((name, _COOKIE_DOMAIN.sub(b"", value).strip()))
            else:
                headers.append((name, _LOCAL_ORIGIN.sub(self._outside, value)))

        if response.status_code == 101:
            headers.append((b"Connection", b"Upgrade"))
        elif not self._is_public and isinstance(response, h11.Response):
            headers = self._kept_private(headers)
        return type(response)(status_code=response.status_code, reason=response.reason, headers=headers)

    def _outside(self, local: re.Match[bytes]) -> bytes:
        is_own = int(local[2] or 80) == self._request.address.port
        return local[1] + self._request.origin.encode() if is_own else local[0]

    def _kept_private(self, headers: Headers) -> Headers:
        """Another preview must not get at the response through a cache or a frame either."""
        request = self._request
        if request.credential.is_cookie:
            headers = without(headers, b"access-control-allow-origin", b"cross-origin-resource-policy")
            headers.append((b"Cross-Origin-Resource-Policy", b"same-origin"))
            headers.append((b"Content-Security-Policy", b"frame-ancestors 'self'"))
        if request.link_in_query:
            headers.append(set_cookie(PASS_COOKIE, request.link_in_query))
        return [*headers, (b"Cache-Control", b"private")]


def cookie_name(name: str) -> str:
    """With this prefix, no neighbour can set the cookie."""
    return f"__Host-{name}" if settings.PUBLIC_URL.startswith("https:") else name


def set_cookie(name: str, value: str, *, seconds: int = 30 * 86400) -> tuple[bytes, bytes]:
    secure = "; Secure" if cookie_name(name) != name else ""
    line = f"{cookie_name(name)}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"
    return b"Set-Cookie", line.encode()


def _is_ours(cookie: bytes) -> bool:
    name = cookie.lstrip(b"= \t").partition(b"=")[0].strip().decode("latin-1")
    own = (PASS_COOKIE, NONCE_COOKIE, settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME)
    return name in own or name.removeprefix("__Host-") in own


def _without_link(url: bytes) -> bytes:
    stripped = _LINK_IN_QUERY.sub(b"", url)
    return url if stripped == url else stripped.rstrip(b"?&")


def _moved(url: bytes, old: bytes, new: bytes) -> bytes:
    return new + url[len(old) :] if url.startswith(old) and url[len(old) :][:1] in b"/?#" else url
