"""Adapters for agent frameworks, one module each. Each needs the extra of the same name.

An agent adapter does up to three things with a `Trimmer`:

- It *trims* the messages of each model call. Only the model gets those copies.
- It *screens* the stored history, which summarisers and subagents read. A flagged result is
  replaced there, and its original moves to the message's metadata. Other results stay whole.
- It gives the model the *recall* tool, which reads the stored history.

Screening and trimming ask the service the same question, so a result is billed once.
"""
