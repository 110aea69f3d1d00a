"""The error that a host raises when it cannot do something. Its message is fit to show to a user."""


class HostError(Exception):
    def __init__(self, message: str, *, code: str = "host_error") -> None:
        super().__init__(message)
        self.message = message
        self.code = code
