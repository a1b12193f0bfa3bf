"""A local server that follows the API, with a simple engine that is not the vendor's.

A request passes through `server` (the socket), `service` (routes, credentials and validation) and
`engine` (the reply), which asks `selector` what to keep. On the way out, `faults` and `script`
may change the answer, so that a test can see how its code takes a bad one.

It shares only the schema with the contract layer, so one mistake cannot make both agree.
"""
