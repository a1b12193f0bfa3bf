"""The rules of the API. Nothing here does I/O, reads a clock or logs.

The three promises of the contract are kept in these places:

    required fields          `fields`, which takes them from the spec
    the byte-for-byte echo   `clauses.echo`
    the open enum            `outcome`

On the way out, `request` turns a caller's arguments into validated JSON bytes. On the way back, a
reply and its request become one `exchange`, of which two questions are asked:

- Is the contract kept? `validation` holds the reply to its `schema`, and `clauses` has every other
  rule. The client, `check` and `conformance` all run that one `table`.
- What should the model get? `choice` answers with a `Reason`, and `selection` turns the reason into
  a context.

Both ask `matching` whether a text is drawn from the input.
"""
