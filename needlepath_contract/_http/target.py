"""Where requests go and with which key, checked once, before anything is sent."""

import ipaddress
import os
import re
import ssl
import urllib.request

import httpx

from needlepath_contract._version import __version__
from needlepath_contract.errors import ConfigurationError


def environment(name: str) -> str:
    """The variable of a setting, such as NEEDLEPATH_API_KEY for `api_key`. Empty if it is unset."""
    return os.environ.get(f"NEEDLEPATH_{name.upper()}", "").strip()


def setting(given: str | None, name: str, default: str = "") -> str:
    """An argument, or else its environment variable, trimmed and not empty."""
    variable = f"NEEDLEPATH_{name.upper()}"
    value = (environment(name) or default) if given is None else given
    if not isinstance(value, str):
        raise ConfigurationError(f"{name} must be a string, not {type(value).__name__}")
    if not value.strip():
        raise ConfigurationError(f"no {name}: pass {name}=..., or set {variable}")
    return value.strip()


class Target:
    def __init__(self, base_url: str, api_key: str) -> None:
        if not re.fullmatch(r"[!-~]+", api_key):
            raise ConfigurationError(
                "the API key has a space, a line break or a non-ASCII character inside it:"
                " copy the key again, by itself"
            )
        self.key = api_key
        self.url = _checked_url(base_url, api_key)
        self.name = str(self.url).rstrip("/")
        self._urls: dict[str, httpx.URL] = {}
        self.anonymous = httpx.Headers(
            {
                "Host": self.url.netloc.decode("ascii"),
                "Accept": "application/json",
                "Accept-Encoding": "gzip",
                "Content-Type": "application/json",
                "User-Agent": f"needlepath-contract/{__version__}",
            }
        )
        self._headers = httpx.Headers(
            [*self.anonymous.raw, (b"Authorization", b"Bearer " + api_key.encode())]
        )

    def request(
        self, method: str, path: str, body: bytes, headers: httpx.Headers | None = None
    ) -> httpx.Request:
        if path not in self._urls:
            self._urls[path] = httpx.URL(self.name + path)
        # Given a stream, httpx leaves the headers as they are, which is several times faster.
        stream = httpx.ByteStream(body)
        request = httpx.Request(
            method, self._urls[path], headers=headers or self._headers, stream=stream
        )
        if body:
            request.headers["Content-Length"] = str(len(body))
        request.read()
        return request

    def tls(self, given: ssl.SSLContext | None) -> ssl.SSLContext | None:
        """The context for an https target. The default trusts SSL_CERT_FILE, or else certifi."""
        if self.url.scheme == "http":
            return None
        try:
            return given or httpx.create_ssl_context()
        except OSError as error:
            raise ConfigurationError(f"SSL_CERT_FILE cannot be loaded: {error.strerror}") from None

    def proxy(self) -> str | None:
        """The proxy for this target. Plain http never has one, since it would see the key."""
        if self.url.scheme == "http":
            return None
        proxies = urllib.request.getproxies()
        proxy = proxies.get("https") or proxies.get("all")
        if not proxy or urllib.request.proxy_bypass(self.url.netloc.decode("ascii")):
            return None
        proxy = proxy if "://" in proxy else f"http://{proxy}"
        url = _parse(proxy)
        if url is None or url.scheme not in ("http", "https"):
            raise ConfigurationError(
                "HTTPS_PROXY or ALL_PROXY is not an http:// or https:// URL:"
                " for another kind of proxy, pass your own http_client"
            )
        return proxy


def adopt(client: httpx.Client | httpx.AsyncClient, request: httpx.Request) -> httpx.Request:
    """`request` with the default headers and cookies of a caller's own client."""
    return client.build_request(
        request.method,
        request.url,
        headers=request.headers,
        content=request.content,
        extensions=request.extensions,
    )


def _parse(text: str) -> httpx.URL | None:
    try:
        url = httpx.URL(text)
    except (httpx.InvalidURL, ValueError):
        return None
    return url if url.host and 0 <= (url.port or 0) < 65536 else None


def _checked_url(text: str, api_key: str) -> httpx.URL:
    # No message repeats the URL, because a key is sometimes pasted into the wrong setting.
    url = _parse(text)
    if url is None or url.scheme not in ("http", "https"):
        raise ConfigurationError("base_url must be a URL such as https://staging.example.com")
    if url.userinfo or "?" in text or "#" in text or (len(api_key) > 15 and api_key in text):
        raise ConfigurationError(
            "base_url must have no credentials, query or fragment: remove them"
        )
    if url.scheme == "http" and not _is_loopback(url.host):
        raise ConfigurationError(
            f"http:// would send the key to {url.host} unencrypted: use https://"
            " (plain http is for loopback only)"
        )
    return url


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
