"""The one way in which Sandglass says no, on a page, in the API or over a socket."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

STATUS_OF_CODE = {
    "invalid": 400,
    "unauthorized": 401,
    "insufficient_credit": 402,
    "spend_cap_reached": 402,
    "forbidden": 403,
    "not_found": 404,
    "cannot_save": 409,
    "conflict": 409,
    "drive_in_use": 409,
    "drive_not_initialized": 409,
    "drive_region_mismatch": 409,
    "git_error": 409,
    "guest_error": 409,
    "image_error": 409,
    "no_capacity": 409,
    "not_running": 409,
    "start_failed": 409,
    "too_large": 413,
    "rate_limited": 429,
    "internal": 500,
    "host_error": 502,
    "host_unreachable": 503,
    "unavailable": 503,
}


class ApiError(Exception):
    """`cause` says what is wrong and, if that is the same for everyone, what to do next.

    Advice that names a CLI command, a flag or a header goes in `api_advice`, and advice that names a control of a
    page goes in `page_advice`. `field` names the input at fault.
    """

    def __init__(
        self,
        code: str,
        cause: str,
        *,
        api_advice: str = "",
        page_advice: str = "",
        field: str | None = None,
        retry_after: int | None = None,
    ) -> None:
        self.code = code
        self.cause = cause
        self.message = f"{cause} {api_advice}".strip()
        self.page_message = f"{cause} {page_advice}".strip()
        super().__init__(self.message)
        self.field = field
        self.status = STATUS_OF_CODE[code]
        self.retry_after = retry_after
        self.headers = {"WWW-Authenticate": "Bearer"} if code == "unauthorized" else {}
        if retry_after:
            self.headers["Retry-After"] = str(retry_after)

    def as_json(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message}


def quoted(text: object, limit: int = 60) -> str:
    """What a person typed, fit to repeat in a message."""
    shown = str(text)
    return repr(shown if len(shown) <= limit else f"{shown[:limit]}…")


def refuse_unknown(given: Iterable[str], known: Collection[str], kind: str) -> None:
    """`kind` is what they are, such as "field"."""
    for name in given:
        if name not in known:
            takes = ", ".join(sorted(known)) or "none"
            raise ApiError("invalid", f"{quoted(name)} is not a {kind} of this request. It takes {takes}.")


def describe_errors(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's findings as sentences, one for each field."""
    findings: dict[str, str] = {}
    for error in errors:
        path = [
            str(part) for part in error["loc"] if part not in ("body", "payload", "query", "path", "header")
        ]
        findings.setdefault(quoted(path[0]) if path else "The body", error["msg"])
    return " ".join(f"{field}: {finding}." for field, finding in list(findings.items())[:10])


def database_is_down() -> ApiError:
    return ApiError("unavailable", "The database is not answering. Try again shortly.")
