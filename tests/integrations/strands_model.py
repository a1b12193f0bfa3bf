"""An offline Strands model, for the tests and the benchmark."""

import copy
import json

from strands.models import Model

from tests.integrations.scripts import calls_in


class ScriptedModel(Model):
    def __init__(self, steps):
        self.steps, self.prompts, self.tools = steps, [], []

    def get_config(self):
        return {}

    def update_config(self, **config):
        raise NotImplementedError

    def structured_output(self, *arguments, **options):
        raise NotImplementedError

    async def stream(self, messages, tool_specs=None, system_prompt=None, **options):
        step = self.steps[len(self.prompts)]
        self.prompts.append(copy.deepcopy(messages))
        self.tools = tool_specs or []
        blocks = [
            (
                {"toolUse": {"toolUseId": call.id, "name": call.name}},
                {"toolUse": {"input": json.dumps(call.arguments)}},
            )
            for call in calls_in(step)
        ]
        yield {"messageStart": {"role": "assistant"}}
        for start, delta in blocks or [({}, {"text": step})]:
            yield {"contentBlockStart": {"start": start}}
            yield {"contentBlockDelta": {"delta": delta}}
            yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if blocks else "end_turn"}}
