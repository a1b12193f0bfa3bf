"""The `conformance` command: probes against a live server. Start at `run`."""
