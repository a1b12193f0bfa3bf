"""The OpenAI Agents SDK: a filter for `RunConfig(call_model_input_filter=...)`."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

from needlepath_contract import Trimmer
from needlepath_contract._agents.extras import needs_extra

with needs_extra("openai-agents"):
    from agents.run_config import CallModelData, CallModelInputFilter, ModelInputData


def needlepath_filter(
    trimmer: Trimmer, after: CallModelInputFilter | None = None
) -> CallModelInputFilter:
    """A filter that trims the tool results that the model is sent.

    A run takes only one filter, so pass yours as `after`, and this one runs after it.
    """
    return _Filter(trimmer, after)


@dataclass
class _Filter:
    """A class, because a closure could not be pickled."""

    trimmer: Trimmer
    after: CallModelInputFilter | None

    async def __call__(self, call: CallModelData[Any]) -> ModelInputData:
        model_input = call.model_data
        if self.after is not None:
            filtered = self.after(call)
            model_input = await filtered if inspect.isawaitable(filtered) else filtered
        # A filter cannot add a tool, so the model has no way to recall.
        trimmed = await self.trimmer.atrim(model_input.input, offer_recall=False)
        return replace(model_input, input=trimmed)
