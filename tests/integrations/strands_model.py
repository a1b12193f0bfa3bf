"""An offline Strands model, for the tests and the benchmark."""

import copy
import json

from strands.models import Model

from tests.integrations.scripts import Call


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
        if isinstance(step, Call):
            start = {"toolUse": {"toolUseId": step.id, "name": step.name}}
            delta, reason = {"toolUse": {"input": json.dumps(step.arguments)}}, "tool_use"
        else:
            start, delta, reason = {}, {"text": step}, "end_turn"
        yield {"messageStart": {"role": "assistant"}}
        yield {"contentBlockStart": {"start": start}}
        yield {"contentBlockDelta": {"delta": delta}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": reason}}
