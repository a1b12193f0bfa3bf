"""The rules of the API. Nothing here does I/O, reads a clock or logs.

On the way out, `request` turns a caller's arguments into JSON, and `encoding` validates it and
makes the bytes.

On the way back, a reply and its request become one `Exchange`. Two questions are asked of it:

- Is the contract kept? `schema` checks the types that the spec gives, and `clauses` holds every
  other rule. The client, the audit and the conformance suite all use that one table.
- What should the model get? `choice` answers with a `Reason`, and `selection` turns the reason
  into a context.
"""
