"""The rules, with no I/O.

`shape` checks types against the spec, `clauses` holds every other rule, `choice` picks the context,
and `check` applies all three to one `Exchange`.
"""
