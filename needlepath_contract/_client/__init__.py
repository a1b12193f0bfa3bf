"""Each call is written once, in `calls`, as a generator. `blocking` and `awaiting` drive it."""
