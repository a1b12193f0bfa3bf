"""An offline LangChain model, for the tests and the benchmark."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from tests.integrations.scripts import Call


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
        if isinstance(step, Call):
            call = {"id": step.id, "name": step.name, "args": step.arguments}
            message = AIMessage("", tool_calls=[call])
        else:
            message = AIMessage(step)
        return ChatResult(generations=[ChatGeneration(message=message)])
