"""What a call to the daemon raises."""


class ThreadmendError(Exception):
    """A call failed. `code` is the daemon's error code, or `unavailable`, `busy` or `no_binary`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class Unavailable(ThreadmendError):
    """The daemon did not answer, or failed inside. The same call may work later."""
