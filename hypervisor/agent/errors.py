"""How the agent turns a request down."""


class RequestError(Exception):
    """The request is at fault. The message goes to the user."""

    def __init__(self, message: str, code: str = "invalid") -> None:
        super().__init__(message)
        self.code = code
