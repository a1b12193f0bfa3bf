"""The same contract for the envelope that Needle's `complete()` returns."""

from needlepath_contract.needle.completion import Call, Completion, TurnType, check_completion
from needlepath_contract.needle.rules import Status

__all__ = ["Call", "Completion", "Status", "TurnType", "check_completion"]
