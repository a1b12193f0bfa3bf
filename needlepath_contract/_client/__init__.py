"""The sync and async clients.

`sync` and `async_` spell out the public methods and do the waiting. Every decision is made once,
in code that they share:

    base        the settings, and copies of a client
    select      one select call, from its arguments to its `Selection`
    routes      the other three calls
    delivery    whether a request is sent again, and when
    breaker     whether it is sent at all

When a select call ends, its `FinishedCall` is handed to each hook: `log`, `recording` and the
caller's `on_call`. `tracing` wraps the call in a span.
"""
