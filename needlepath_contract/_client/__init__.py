"""The sync and async clients.

`sync` and `async_` spell out the public methods and do the waiting. Every decision is made once,
in code that they share:

    base        what the two clients have in common, and copies of a client
    settings    the settings, and their checks
    call        one select call, from its arguments to its `Selection`
    delivery    one request on any route: what its status means, and whether it is sent again
    breaker     whether it is sent at all
    log         warnings and spans, for operators
    recording   the file behind `record_to`
"""
