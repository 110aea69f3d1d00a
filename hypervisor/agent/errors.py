"""The error with which the agent rejects a request."""


class RequestError(Exception):
    """The request cannot be carried out. The message is shown to the user."""

    def __init__(self, message: str, code: str = "invalid") -> None:
        super().__init__(message)
        self.code = code
