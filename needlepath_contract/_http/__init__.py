"""One HTTP exchange, inside a deadline and a size cap. Shared by the clients and the suite.

A sender makes one attempt at a request, and gives a `Reply` or raises one of our errors. The
request goes through httpx's own client and transport, so whatever mocks or traces httpx sees it.

We add what httpx lacks. It times each socket operation by itself, so a dripped reply outlasts
its timeout: `sync_network` and `async_network` plug in below it, where the sockets are. Its pool
loses connections when calls are cancelled: `pool` keeps many clients of one connection each, and
throws away any whose call did not end well.

Start reading at `sync.py`.
"""
