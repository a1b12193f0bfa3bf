"""The stand-in on a loopback socket."""

import asyncio
import contextlib
import json
import os
import socket
import threading
from collections import deque
from collections.abc import Collection, Iterable
from typing import Self

try:
    import uvicorn
    from starlette.requests import ClientDisconnect, Request
    from starlette.responses import Response
    from starlette.types import Receive, Scope, Send
except ModuleNotFoundError as missing:
    missing.add_note("The stand-in needs the cli extra: pip install 'needlepath-contract[cli]'")
    raise

from needlepath_contract._standin.faults import FAULTS
from needlepath_contract._standin.script import Script
from needlepath_contract._standin.service import MAX_BODY_BYTES, Received, Service
from needlepath_contract.errors import ConfigurationError

DEFAULT_KEY = "np_test_standin"


def check_fault(name: str) -> str:
    if name not in FAULTS:
        raise ConfigurationError(f"there is no fault {name!r}: use a clause id, such as echo/exact")
    return name


class Server:
    """Serves from a thread of its own while the `with` block runs."""

    _keeps_requests = False

    def __init__(
        self,
        api_key: str | Iterable[str] = DEFAULT_KEY,
        *,
        port: int = 0,
        faults: Collection[str] = (),
    ) -> None:
        self.api_keys = [api_key] if isinstance(api_key, str) else list(api_key)
        """The keys that it accepts, as for several tenants. Add or remove one at any time."""
        if not self.api_keys:
            raise ConfigurationError("the stand-in needs at least one API key")
        self.requests: list[Received] = []
        """Every request so far, oldest first."""
        self._faults = [check_fault(name) for name in faults]
        self._port = port
        self._scripts: deque[Script] = deque()

    @property
    def api_key(self) -> str:
        """The first of `api_keys`."""
        return self.api_keys[0]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._port}"

    def __enter__(self) -> Self:
        try:
            listener = socket.create_server(("127.0.0.1", self._port), backlog=2048)
        except (OSError, OverflowError) as error:
            reason = os.strerror(error.errno or 0) if isinstance(error, OSError) else "out of range"
            raise ConfigurationError(f"cannot listen on port {self._port}: {reason}") from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._port = listener.getsockname()[1]
        ready = threading.Event()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(listener, ready)), daemon=True
        )
        self._thread.start()
        ready.wait()
        return self

    def __exit__(self, *exception: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _serve(self, listener: socket.socket, ready: threading.Event) -> None:
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        ready.set()  # The socket is listening already, so early callers just wait their turn.
        config = uvicorn.Config(
            self._app,
            interface="asgi3",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
        )
        config.load()
        server = uvicorn.Server(config)
        self._connections = server.server_state.connections
        server.lifespan = config.lifespan_class(config)
        # uvicorn's own main loop polls and its shutdown sleeps, which would cost 0.2 s per use.
        await server.startup([listener])
        await self._stop.wait()
        for listening in server.servers:
            listening.close()
        for connection in list(self._connections):
            connection.transport.abort()
        await asyncio.gather(*server.server_state.tasks, return_exceptions=True)

    async def _app(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            received = await _read(Request(scope, receive))
        except ClientDisconnect:
            return
        if self._keeps_requests:
            self.requests.append(received)
        script = self._scripts.popleft() if self._scripts else Script()
        response = self._respond(received, script)

        if script.delay:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stop.wait(), script.delay)
        if script.truncate:
            await self._send_cut_short(response, scope, send)
            await receive()  # The disconnect, after which uvicorn has nothing to complain of.
        else:
            await response(scope, receive, send)

    def _respond(self, received: Received, script: Script) -> Response:
        service = Service(*self.api_keys, waived=[*self._faults, script.waived or ""])
        answer = service.answer(received)
        for name in self._faults:
            FAULTS[name](answer)
        script.change(answer)

        data = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        answer.headers["x-needlepath-stand-in"] = "true"
        return Response(data, answer.status, answer.headers, "application/json")

    async def _send_cut_short(self, response: Response, scope: Scope, send: Send) -> None:
        head = {"status": response.status_code, "headers": response.raw_headers}
        await send({"type": "http.response.start", **head})
        await send({"type": "http.response.body", "body": response.body[:-2], "more_body": True})
        for connection in self._connections:
            if connection.transport.get_extra_info("peername") == scope["client"]:
                connection.transport.close()


async def _read(request: Request) -> Received:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk[: MAX_BODY_BYTES + 1 - len(body)]  # One byte over is proof enough.
    return Received(
        method=request.method,
        path=request.scope["path"],
        query=request.scope["query_string"].decode("latin-1"),
        headers=dict(request.headers),
        body=bytes(body),
    )
