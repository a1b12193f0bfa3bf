"""An offline LangChain model, for the tests and the benchmark."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from tests.integrations.scripts import calls_in


class ScriptedModel(BaseChatModel):
    steps: list
    prompts: list = []  # noqa: RUF012
    tools: list = []  # noqa: RUF012

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        self.tools = tools
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        step = self.steps[len(self.prompts)]
        self.prompts.append(messages)
        calls = [{"id": id_, "name": name, "args": args} for id_, name, args in calls_in(step)]
        message = AIMessage("" if calls else step, tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])
