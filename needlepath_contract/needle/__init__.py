"""The same contract for the envelope that Needle's `complete()` returns.

Needle is an on-device model that calls tools, and is unrelated to Needlepath. `check_completion`
says what a turn means, and offers its calls only if they are meant to run and fit their tools.
"""

from needlepath_contract.needle._completion import Call, Completion, TurnType, check_completion
from needlepath_contract.needle._rules import Status

__all__ = ["Call", "Completion", "Status", "TurnType", "check_completion"]
