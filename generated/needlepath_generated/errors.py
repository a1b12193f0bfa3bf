"""The errors that a route's functions raise, beside those of httpx."""


class UnexpectedStatus(Exception):
    """A status that the spec does not list, if the client has `raise_on_unexpected_status`."""

    def __init__(self, status_code: int, content: bytes):
        self.status_code = status_code
        self.content = content
        super().__init__(f"Unexpected status code: {status_code}")


__all__ = ["UnexpectedStatus"]
