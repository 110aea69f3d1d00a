"""An exception for each error code of the API. Each message says what to do next."""

from typing import Any


class SandglassError(Exception):
    code = "error"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code


class Invalid(SandglassError):
    code = "invalid"


class Unauthorized(SandglassError):
    code = "unauthorized"


class Forbidden(SandglassError):
    code = "forbidden"


class NotFound(SandglassError):
    code = "not_found"


class Conflict(SandglassError):
    code = "conflict"


class NotRunning(SandglassError):
    code = "not_running"


class CannotSave(SandglassError):
    """A sandbox's memory could not be saved, for a pause, a fork or a snapshot. The sandbox is as it was."""

    code = "cannot_save"


class StartFailed(SandglassError):
    code = "start_failed"


class DriveInUse(SandglassError):
    code = "drive_in_use"


class DriveNotInitialized(SandglassError):
    code = "drive_not_initialized"


class DriveRegionMismatch(SandglassError):
    code = "drive_region_mismatch"


class InsufficientCredit(SandglassError):
    code = "insufficient_credit"


class SpendCapReached(SandglassError):
    code = "spend_cap_reached"


class NoCapacity(SandglassError):
    code = "no_capacity"


class TooLarge(SandglassError):
    code = "too_large"


class RateLimited(SandglassError):
    """`retry_after` is in seconds, if waiting will help. The SDK handles a short wait by itself."""

    code = "rate_limited"
    retry_after: int | None = None


class GitError(SandglassError):
    """A repository's host refused, or could not be reached."""

    code = "git_error"


class ImageError(SandglassError):
    """An image could not be pulled, imported or built."""

    code = "image_error"


class GuestError(SandglassError):
    code = "guest_error"


class HostError(SandglassError):
    code = "host_error"


class InternalError(SandglassError):
    code = "internal"


class Unavailable(SandglassError):
    """A temporary failure. The SDK has already retried by the time it raises this error."""

    code = "unavailable"


class HostUnreachable(Unavailable):
    code = "host_unreachable"


class Unreachable(Unavailable):
    """The portal itself did not answer."""

    code = "unreachable"


def error_from(body: dict[str, Any]) -> SandglassError:
    kinds = {kind.code: kind for kind in (*SandglassError.__subclasses__(), *Unavailable.__subclasses__())}
    error = kinds.get(body["code"], SandglassError)(body["message"], body["code"])
    if isinstance(error, RateLimited):
        error.retry_after = body.get("retry_after")
    return error
