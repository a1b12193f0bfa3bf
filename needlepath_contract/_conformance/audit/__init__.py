"""The `check` command: recorded traffic, offline. Start at `rollout`."""
