"""The error by which a host declines something, in words fit to show to a person."""


class HostError(Exception):
    def __init__(self, message: str, *, code: str = "host_error") -> None:
        super().__init__(message)
        self.message = message
        self.code = code
