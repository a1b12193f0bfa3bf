"""Send one request and wait for its reply."""

import os
import ssl
import zlib
from typing import cast

import httpx

from needlepath_contract._http.pool import Pool, within
from needlepath_contract._http.reply import Collector, Reply, failure, limit_time, time_left
from needlepath_contract._http.target import Target, adopt
from needlepath_contract.errors import NeedlepathError


class SyncSender:
    """Safe to share between threads, and to use after a fork."""

    def __init__(
        self,
        target: Target,
        *,
        max_response_bytes: int,
        ssl_context: ssl.SSLContext | None = None,
        own: httpx.Client | httpx.BaseTransport | None = None,
    ) -> None:
        self._target, self._limit, self._own = target, max_response_bytes, own
        self._tls, self._proxy = (None, None) if own else (target.tls(ssl_context), target.proxy())
        self._open()

    def _open(self) -> None:
        self._via: httpx.Client | httpx.BaseTransport
        if self._own:
            self._via = self._own
        elif self._proxy and self._tls:
            self._via = httpx.HTTPTransport(proxy=self._proxy, verify=self._tls)
        else:
            self._via = Pool(self._target.url, self._tls)
        self._pid = os.getpid()

    def close(self) -> None:
        if not self._own and self._pid == os.getpid():
            self._via.close()

    def send(self, request: httpx.Request, deadline: float) -> Reply:
        result = self._try_send(request, deadline)
        if isinstance(result, NeedlepathError):
            raise result
        return result

    def _try_send(self, request: httpx.Request, deadline: float) -> Reply | NeedlepathError:
        if self._pid != os.getpid():  # An inherited connection could carry the parent's reply.
            self._open()
        try:
            if isinstance(self._via, Pool):
                return self._fetch(request, deadline)
            return within(deadline, lambda: self._fetch_foreign(request, deadline))
        # Anything else was raised by a signal handler, and is the caller's own.
        except (OSError, UnicodeError, zlib.error, NeedlepathError) as error:
            return failure(error, self._target.name)

    def _fetch_foreign(self, request: httpx.Request, deadline: float) -> Reply | NeedlepathError:
        try:
            return self._fetch(request, deadline)
        except Exception as error:
            return failure(error, self._target.name)

    def _fetch(self, request: httpx.Request, deadline: float) -> Reply:
        limit_time(request, deadline)
        if isinstance(self._via, httpx.Client):
            request = adopt(self._via, request)
            response = self._via.send(request, stream=True, auth=None, follow_redirects=False)
        else:
            response = self._via.handle_request(request)
        try:
            stream = cast(httpx.SyncByteStream, response.stream)
            with (body := Collector(response, self._limit)):
                for chunk in [response.content] if response.is_stream_consumed else stream:
                    body.add(chunk)
                    time_left(deadline)
            return body.reply()
        finally:
            response.close()
