"""The error with which the agent rejects a request."""

import json


class RequestError(Exception):
    """The request cannot be carried out. The message is shown to the user."""

    def __init__(self, message: str, code: str = "invalid") -> None:
        super().__init__(message)
        self.code = code


def describe_error(error: Exception) -> bytes:
    """Returns the payload of an ERROR frame."""
    if not isinstance(error, RequestError):
        error = RequestError(f"The sandbox's agent failed: {error}", "guest_error")
    return json.dumps({"code": error.code, "message": str(error)}).encode()
