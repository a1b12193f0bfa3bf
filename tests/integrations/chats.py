"""A real agent of each framework with a scripted model, behind one interface.

`Chat(trimmer, steps, saved)` continues a history that `save()` gave. `say(text, mode)` runs one
turn. `prompts` has the tool results in each of the model's prompts, `stored` those in the
history, and `tools` the definitions that the model was last given, by name.
"""

import asyncio
import copy
import json

import agents
import pydantic_ai
import strands
from agents import testing as agents_testing
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, ToolMessage, messages_from_dict, messages_to_dict
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from needlepath_contract.integrations.langchain import NeedlepathMiddleware
from needlepath_contract.integrations.openai_agents import needlepath_filter, needlepath_recall_tool
from needlepath_contract.integrations.pydantic_ai import NeedlepathCapability
from needlepath_contract.integrations.strands import NeedlepathPlugin
from tests.histories import QUESTION, user
from tests.integrations import langchain_model, strands_model
from tests.integrations.scripts import calls_in, fetch

MODES = ["sync", "async", "streamed"]


async def drain(stream):
    return [event async for event in stream]


class LangChainChat:
    def __init__(
        self, trimmer, steps, saved="[]", tools=(fetch,), before=(), after=(), system=None
    ):
        self.model = langchain_model.ScriptedModel(steps=steps)
        ours = [copy.deepcopy(NeedlepathMiddleware(trimmer))] if trimmer else []
        self.saver, self.config = InMemorySaver(), {"configurable": {"thread_id": "1"}}
        self.agent = create_agent(
            self.model,
            tools,
            middleware=[*before, *ours, *after],
            checkpointer=self.saver,
            system_prompt=system,
        )
        self.passed_in = messages_from_dict(json.loads(saved))

    def say(self, text=QUESTION, mode="sync"):
        call = {"messages": self.passed_in + ([HumanMessage(text)] if text else [])}, self.config
        self.passed_in = []
        if mode == "sync":
            self.agent.invoke(*call)
        elif mode == "async":
            asyncio.run(self.agent.ainvoke(*call))
        else:
            asyncio.run(drain(self.agent.astream(*call, stream_mode="messages")))
        return self

    @staticmethod
    def outputs(messages):
        return [message.content for message in messages if isinstance(message, ToolMessage)]

    @property
    def messages(self):
        return self.agent.get_state(self.config).values["messages"]

    @property
    def prompts(self):
        return [self.outputs(prompt) for prompt in self.model.prompts]

    @property
    def stored(self):
        return self.outputs(self.messages)

    @property
    def tools(self):
        functions = [convert_to_openai_tool(tool)["function"] for tool in self.model.tools]
        return {function["name"]: function["parameters"] for function in functions}

    def save(self):
        return json.dumps(messages_to_dict(self.messages))


class StrandsChat:
    def __init__(
        self, trimmer, steps, saved="[]", tools=(fetch,), plugins=(), system=None, **options
    ):
        self.model = strands_model.ScriptedModel(steps)
        ours = [copy.deepcopy(NeedlepathPlugin(trimmer))] if trimmer else []
        self.agent = strands.Agent(
            self.model,
            messages=json.loads(saved),
            tools=[strands.tool(tool) for tool in tools],
            plugins=[*plugins, *ours],
            callback_handler=None,
            system_prompt=system,
            **options,
        )

    def say(self, text=QUESTION, mode="sync"):
        if mode == "sync":
            self.agent(text)
        elif mode == "async":
            asyncio.run(self.agent.invoke_async(text))
        else:
            asyncio.run(drain(self.agent.stream_async(text)))
        return self

    @staticmethod
    def results(messages):
        blocks = [block for message in messages for block in message["content"]]
        return [block["toolResult"] for block in blocks if "toolResult" in block]

    def outputs(self, messages):
        return [result["content"][0]["text"] for result in self.results(messages)]

    @property
    def prompts(self):
        return [self.outputs(prompt) for prompt in self.model.prompts]

    @property
    def stored(self):
        return self.outputs(self.agent.messages)

    @property
    def tools(self):
        return {tool["name"]: tool["inputSchema"]["json"] for tool in self.model.tools}

    def save(self):
        return json.dumps(self.agent.messages)


class PydanticChat:
    def __init__(
        self,
        trimmer,
        steps,
        saved="[]",
        tools=(fetch,),
        before=(),
        after=(),
        system=None,
        **options,
    ):
        self.steps, self.prompts, self.tools = iter(steps), [], {}
        ours = [copy.deepcopy(NeedlepathCapability(trimmer))] if trimmer else []
        model = FunctionModel(self._respond, stream_function=self._stream)
        self.agent = pydantic_ai.Agent(
            model,
            tools=tools,
            capabilities=[*before, *ours, *after],
            instructions=system,
            **options,
        )
        self.messages = ModelMessagesTypeAdapter.validate_json(saved)

    def _next_step(self, messages, info):
        self.prompts.append(self.outputs(messages))
        self.tools = {tool.name: tool.parameters_json_schema for tool in info.function_tools}
        return next(self.steps)

    async def _respond(self, messages, info):
        step = self._next_step(messages, info)
        calls = [ToolCallPart(call.name, call.arguments, call.id) for call in calls_in(step)]
        return ModelResponse(calls or [TextPart(step)])

    async def _stream(self, messages, info):
        step = self._next_step(messages, info)
        yield {
            index: DeltaToolCall(call.name, json.dumps(call.arguments), tool_call_id=call.id)
            for index, call in enumerate(calls_in(step))
        } or step

    async def _run_streamed(self, text):
        async with self.agent.run_stream(text, message_history=self.messages) as result:
            await result.get_output()
        return result

    def say(self, text=QUESTION, mode="sync"):
        if mode == "sync":
            result = self.agent.run_sync(text, message_history=self.messages)
        elif mode == "async":
            result = asyncio.run(self.agent.run(text, message_history=self.messages))
        else:
            result = asyncio.run(self._run_streamed(text))
        self.messages = result.all_messages()
        return self

    @staticmethod
    def results(messages):
        parts = [part for message in messages for part in message.parts]
        return [part for part in parts if part.part_kind == "tool-return"]

    def outputs(self, messages):
        return [part.content for part in self.results(messages)]

    @property
    def stored(self):
        return self.outputs(self.messages)

    def save(self):
        return ModelMessagesTypeAdapter.dump_json(self.messages).decode()


def openai_model(steps):
    def items(step):
        calls = [
            agents_testing.function_call(call.name, call.arguments, call_id=call.id)
            for call in calls_in(step)
        ]
        return calls or [agents_testing.assistant_message(step)]

    return agents_testing.ScriptedModel([items(step) for step in steps])


class OpenAIChat:
    def __init__(
        self, trimmer, steps, saved="[]", tools=(fetch,), after=None, system=None, **options
    ):
        self.model = openai_model(steps)
        tools = [*map(agents.function_tool, tools), needlepath_recall_tool(trimmer)]
        self.agent = agents.Agent(name="clerk", model=self.model, tools=tools, instructions=system)
        input_filter = needlepath_filter(trimmer, after)
        self.config = agents.RunConfig(call_model_input_filter=input_filter, **options)
        self.items = json.loads(saved)

    async def _run_streamed(self, *call, **options):
        result = agents.Runner.run_streamed(*call, **options)
        await drain(result.stream_events())
        return result

    def say(self, text=QUESTION, mode="sync", **options):
        call = self.agent, self.items + ([user(text)] if text else [])
        if mode == "sync":
            result = agents.Runner.run_sync(*call, run_config=self.config, **options)
        else:
            run = agents.Runner.run if mode == "async" else self._run_streamed
            result = asyncio.run(run(*call, run_config=self.config, **options))
        self.items = result.to_input_list()
        return self

    @staticmethod
    def outputs(items):
        return [item["output"] for item in items if item.get("type") == "function_call_output"]

    @property
    def prompts(self):
        return [self.outputs(call.input) for call in self.model.calls]

    @property
    def stored(self):
        return self.outputs(self.items)

    @property
    def tools(self):
        return {tool.name: tool.params_json_schema for tool in self.model.calls[-1].tools}

    def save(self):
        return json.dumps(self.items)
