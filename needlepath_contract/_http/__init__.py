"""One HTTP exchange, inside a deadline and a size cap. Shared by the clients and the suite.

A sender makes one attempt at a request, and gives a `Reply` or raises one of our errors. It sends
through stock httpx clients, so whatever mocks or traces httpx sees the request.

httpx times each socket operation by itself, so a reply that drips in would outlast its timeout.
To hold one deadline, the async sender uses `asyncio.timeout`, and the sync sender makes the attempt
on another thread, which the caller can stop waiting for. Start reading at `sync.py`.
"""
