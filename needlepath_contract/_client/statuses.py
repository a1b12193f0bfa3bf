"""What an HTTP status other than 2xx means."""

from needlepath_contract import errors
from needlepath_contract._contract.original import texts_in
from needlepath_contract._contract.parsing import parse, string_field
from needlepath_contract._contract.redaction import hide_key, redact
from needlepath_contract._contract.schema import Json
from needlepath_contract._http.reply import Reply

_LONGEST_SERVER_MESSAGE = 2000

_MEANINGS: dict[int, tuple[type[errors.StatusError], str]] = {
    400: (errors.BadRequestError, "the request was refused; is the operating point right?"),
    401: (errors.AuthenticationError, "the API key was rejected"),
    402: (errors.QuotaError, "the quota is used up"),
    # The gateway answers a route that it does not know with 403 too.
    403: (errors.AuthenticationError, "the API key was rejected, or the URL (base_url) is wrong"),
    404: (errors.StatusError, "there is no such route; is the URL (base_url) right?"),
    407: (errors.StatusError, "the proxy wants credentials"),
    413: (errors.RequestTooLargeError, "the request is too large"),
    422: (errors.BadRequestError, "the request was refused"),
    429: (errors.RateLimitError, "the rate limit was reached"),
}


def status_error(reply: Reply, api_key: str, request: Json | None = None) -> errors.StatusError:
    """The error for a reply. Its message repeats neither the key nor the text in `request`."""
    kind, meaning = _meaning(reply.status)
    body = parse(reply.body)
    code = string_field(body, "error")
    explanation = _server_message(reply, body)
    if code is not None and redact(code, api_key, texts_in(request or {})) != code:
        code = None

    return kind(
        f"HTTP {reply.status} ({code}): {meaning}" if code else f"HTTP {reply.status}: {meaning}",
        status=reply.status,
        code=code,
        retry_after=reply.retry_after(),
        server_message=hide_key(explanation, api_key)[:_LONGEST_SERVER_MESSAGE] or None,
    )


def _meaning(status: int) -> tuple[type[errors.StatusError], str]:
    if status in _MEANINGS:
        return _MEANINGS[status]
    if status >= 500:
        return errors.ServerError, "the service failed"
    if status < 400:
        return (
            errors.StatusError,
            "a redirect, which is never followed; is the URL (base_url) right?",
        )
    return errors.StatusError, "the call failed"


def _server_message(reply: Reply, body: object) -> str:
    """The server's own words: its `message`, or else its whole body."""
    return string_field(body, "message") or reply.body.decode("utf-8", "replace").strip()
