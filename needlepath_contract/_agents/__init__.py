"""Trim the tool results in an agent's history, each of them once.

An agent sends its whole history before every model call. Selecting over all of it each time is
billed each time, and rewrites the start of the prompt, which the model's provider has cached. So
each large tool result is selected once, for a task made only of the messages before it, and the
answer is replayed from then on.

    trimmer    `Trimmer`, which ties the others together. Start here.
    history    finds the tool results in a list of messages, and puts new text in their place
    question   the task that goes to the service with a result
    settle     finds each answer in memory or asks for it, and holds to every flag
    answer     sends a result as pieces, and turns the reply into what the model gets
    split      where a text may be cut
    cut        puts the kept parts back in order, and marks the gaps
    recall     the tool with which a model reads what was cut
    memory     the answers and flags that a trimmer knows
    shared     the caller's cache: a mapping, or Redis
    version1   reads the cache entries of 0.2.0
    bridge     either kind of client, from either kind of code
    adapter    what the framework adapters share

Nothing here imports an agent framework.
"""
