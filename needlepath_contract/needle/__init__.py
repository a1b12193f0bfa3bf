"""The same contract for the envelope that Needle's `complete()` returns."""

from needlepath_contract.needle._completion import Call, Completion, TurnType, check_completion
from needlepath_contract.needle._rules import Status

__all__ = ["Call", "Completion", "Status", "TurnType", "check_completion"]
