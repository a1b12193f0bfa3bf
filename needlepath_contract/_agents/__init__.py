"""Trim the tool results in an agent's history, each of them once.

An agent sends its whole history before every model call. Selecting over all of it each time is
billed each time, and rewrites the start of the prompt, which the model's provider has cached. So
each large tool result is selected once, for a task made only of the messages before it, and the
answer is replayed from then on.

    history    finds the tool results in a list of messages, and puts new text in their place
    question   what the service is asked about a result, and the cache key of that question
    answer     what the service's reply means for the model, and how a cut is marked
    memory     where answers are kept
    flights    one request at a time for each question
    bridge     either kind of client, from either kind of code
    recall     the tool with which a model asks for what was cut
    trimmer    `Trimmer`, which ties these together
    documents  the one call behind the two document adapters
    extras     what an adapter says when its framework is missing

Nothing here imports an agent framework.
"""
