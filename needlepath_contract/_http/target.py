"""Where requests go and with which key, checked once, before anything is sent."""

import ipaddress
import os
import re
import ssl
import urllib.request

import httpx

from needlepath_contract._routes import load_bundle
from needlepath_contract._text import holds_key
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
    """A base URL and a key. `name` is the URL as text, and `anonymous` the headers but the key."""

    def __init__(self, base_url: str, api_key: str) -> None:
        if not re.fullmatch(r"[!-~]+", api_key):
            raise ConfigurationError(
                "the API key has a space, a line break or a non-ASCII character inside it:"
                " copy the key again, by itself"
            )
        self.key = api_key
        self.url = _checked_url(base_url, api_key)
        self.name = str(self.url).rstrip("/")
        if self.url.path == "/":
            # A bare host stays right when a spec moves /v1 from its paths into its server URL.
            self.name += load_bundle()["base_path"]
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

    def tls_and_proxy(
        self, ssl_context: ssl.SSLContext | None
    ) -> tuple[ssl.SSLContext, httpx.Proxy | None]:
        """How to reach this target. By default we trust SSL_CERT_FILE, or else certifi."""
        if ssl_context is not None and not isinstance(ssl_context, ssl.SSLContext):
            raise ConfigurationError("ssl_context must be an ssl.SSLContext")
        if self.url.scheme == "http":
            # A proxy would see the key. An empty context saves httpx from loading certificates.
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), None
        try:
            ssl_context = ssl_context or httpx.create_ssl_context()
        except OSError as error:
            raise ConfigurationError(f"SSL_CERT_FILE cannot be loaded: {error.strerror}") from None
        return ssl_context, _proxy_for(self.url, ssl_context)


def _proxy_for(url: httpx.URL, ssl_context: ssl.SSLContext) -> httpx.Proxy | None:
    """The proxy that the environment names. An https:// proxy is trusted as the target is."""
    proxies = urllib.request.getproxies()
    text = proxies.get("https") or proxies.get("all")
    if not text or urllib.request.proxy_bypass(url.netloc.decode("ascii")):
        return None

    proxy_url = _parse(text if "://" in text else f"http://{text}")
    if proxy_url is None or proxy_url.scheme not in ("http", "https"):
        raise ConfigurationError(
            "HTTPS_PROXY or ALL_PROXY is not an http:// or https:// URL:"
            " for another kind of proxy, pass your own http_client"
        )
    return httpx.Proxy(proxy_url, ssl_context=ssl_context if proxy_url.scheme == "https" else None)


def _parse(text: str) -> httpx.URL | None:
    try:
        url = httpx.URL(text)
        url.raw_host.decode("ascii").encode("idna")  # As sockets do. It refuses "a..b", say.
    except httpx.InvalidURL, ValueError:
        return None
    return url if url.host and 0 <= (url.port or 0) < 65536 else None


def _checked_url(text: str, api_key: str) -> httpx.URL:
    # No message repeats the URL, because a key is sometimes pasted into the wrong setting.
    url = _parse(text)
    if url is None or url.scheme not in ("http", "https"):
        raise ConfigurationError("base_url must be a URL such as https://staging.example.com")
    if url.userinfo or "?" in text or "#" in text or holds_key(text, api_key):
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
