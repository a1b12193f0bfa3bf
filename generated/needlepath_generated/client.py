"""The clients that a route's functions take."""

import copy
import ssl
from typing import Any, Self

import httpx
from attrs import define, evolve, field


@define
class _BaseClient:
    raise_on_unexpected_status: bool = field(default=False, kw_only=True)
    _base_url: str = field(alias="base_url")
    _cookies: dict[str, str] = field(factory=dict, repr=False, kw_only=True, alias="cookies")
    _headers: dict[str, str] = field(factory=dict, repr=False, kw_only=True, alias="headers")
    _timeout: httpx.Timeout | None = field(
        default=httpx.Timeout(10.0), kw_only=True, alias="timeout"
    )
    _verify_ssl: str | bool | ssl.SSLContext = field(default=True, kw_only=True, alias="verify_ssl")
    _follow_redirects: bool = field(default=False, kw_only=True, alias="follow_redirects")
    _httpx_args: dict[str, Any] = field(factory=dict, repr=False, kw_only=True, alias="httpx_args")
    _client: httpx.Client | None = field(default=None, init=False)
    _async_client: httpx.AsyncClient | None = field(default=None, init=False)
    # Those of the two that the caller supplied. They cannot be built again from the settings.
    _supplied: list[httpx.Client | httpx.AsyncClient] = field(factory=list, init=False, repr=False)

    def with_headers(self, headers: dict[str, str]) -> Self:
        """A new client that also sends these headers. This one stays as it is."""
        merged = httpx.Headers(self._headers)
        merged.update(headers)
        derived = self._derive(headers=dict(merged))
        for client in derived._supplied:
            client.headers.update(headers)
        return derived

    def with_cookies(self, cookies: dict[str, str]) -> Self:
        """A new client that also sends these cookies. This one stays as it is."""
        derived = self._derive(cookies={**self._cookies, **cookies})
        for client in derived._supplied:
            client.cookies.update(cookies)
        return derived

    def with_timeout(self, timeout: httpx.Timeout) -> Self:
        """A new client with another timeout. This one stays as it is."""
        derived = self._derive(timeout=timeout)
        for client in derived._supplied:
            client.timeout = timeout
        return derived

    def _derive(self, **settings: Any) -> Self:
        derived = evolve(self, **settings)
        for client in self._supplied:
            # The copy shares the transport, and has headers and cookies of its own.
            twin = copy.copy(client)
            twin.headers = client.headers.copy()
            twin.cookies = httpx.Cookies(client.cookies)
            if isinstance(twin, httpx.Client):
                derived.set_httpx_client(twin)
            else:
                derived.set_async_httpx_client(twin)
        return derived

    def _httpx_settings(self) -> dict[str, Any]:
        return {
            "base_url": self._base_url,
            "cookies": self._cookies,
            "headers": httpx.Headers(self._headers),
            "timeout": self._timeout,
            "verify": self._verify_ssl,
            "follow_redirects": self._follow_redirects,
        }

    def set_httpx_client(self, client: httpx.Client) -> Self:
        """Send through this httpx client, whose settings take the place of all the others."""
        self._supplied = [other for other in self._supplied if other is not self._client]
        self._supplied.append(client)
        self._client = client
        return self

    def get_httpx_client(self) -> httpx.Client:
        """The httpx client that sends the requests. It is made when first needed."""
        if self._client is None:
            self._client = httpx.Client(**self._httpx_settings(), **self._httpx_args)
        return self._client

    def set_async_httpx_client(self, async_client: httpx.AsyncClient) -> Self:
        """Send through this httpx client, whose settings take the place of all the others."""
        self._supplied = [other for other in self._supplied if other is not self._async_client]
        self._supplied.append(async_client)
        self._async_client = async_client
        return self

    def get_async_httpx_client(self) -> httpx.AsyncClient:
        """The httpx client that sends the requests. It is made when first needed."""
        if self._async_client is None:
            self._async_client = httpx.AsyncClient(**self._httpx_settings(), **self._httpx_args)
        return self._async_client

    def __enter__(self) -> Self:
        self.get_httpx_client().__enter__()
        return self

    def __exit__(self, *args: Any, **kwargs: Any) -> None:
        self.get_httpx_client().__exit__(*args, **kwargs)

    async def __aenter__(self) -> Self:
        await self.get_async_httpx_client().__aenter__()
        return self

    async def __aexit__(self, *args: Any, **kwargs: Any) -> None:
        await self.get_async_httpx_client().__aexit__(*args, **kwargs)


@define
class Client(_BaseClient):
    """A client that sends no key.

    `base_url`, `cookies`, `headers`, `timeout`, `verify_ssl` and `follow_redirects` go to httpx, as
    do any others in `httpx_args`. With `raise_on_unexpected_status`, a status that the spec does not
    list raises `errors.UnexpectedStatus`.
    """


@define
class AuthenticatedClient(_BaseClient):
    """A client that sends `token`, after `prefix`, in the header `auth_header_name`.

    It takes the settings of `Client` as well.
    """

    token: str = field(repr=False)
    prefix: str = "Bearer"
    auth_header_name: str = "Authorization"

    def _httpx_settings(self) -> dict[str, Any]:
        settings = super()._httpx_settings()
        credential = f"{self.prefix} {self.token}" if self.prefix else self.token
        settings["headers"][self.auth_header_name] = credential
        return settings
