"""Twenty-turn agent runs against the stand-in, with our adapters and with the vendor's.

LangChain and Strands run their own agent loops with a scripted model. For LiteLLM, the guardrail's
hook is called on each request, as the proxy calls it. `make bench` installs the vendor's adapters.
"""

import asyncio
import json
import random
import statistics
import timeit
import warnings
from dataclasses import dataclass
from functools import partial

import httpx

from needlepath_contract import Trimmer, estimate_tokens
from needlepath_contract.testing import StandIn
from tests.bench.inputs import prose
from tests.bench.tables import print_heading, print_row
from tests.histories import chat_call, user
from tests.integrations.scripts import Call

TURNS = 20
BUDGET = 400
CACHED_PRICE, NEW_PRICE = 0.1, 1.25


def prose_result(chance, size, invoice, total):
    """Sentences about invoices and totals, and somewhere among them the one that is asked for."""
    lines = prose(chance, size).splitlines()
    fact = f"The total of invoice {invoice} is {total} euros."
    lines.insert(chance.randrange(len(lines)), fact)
    return "\n".join(lines), fact


def json_result(chance, size, invoice, total, indent=None):
    """Rows that differ from the one that is asked for only in their values."""

    def row(invoice, total):
        return {"invoice": invoice, "total": total, "status": chance.choice(["open", "paid"])}

    wanted = row(invoice, total)
    count = size // len(json.dumps([wanted], indent=indent))
    rows = [row(f"A-{chance.randrange(2000, 9999)}", chance.randrange(9999)) for _ in range(count)]
    rows.insert(chance.randrange(count), wanted)
    return json.dumps(rows, indent=indent), f'"invoice": "{invoice}", "total": {total},'


STYLES = {
    "prose": prose_result,
    "JSON": json_result,
    "indented JSON": partial(json_result, indent=2),
}


@dataclass
class Workload:
    """Twenty tool calls, in one long task or one in each turn of a chat."""

    is_chat: bool
    size: int
    style: str = "prose"

    def __post_init__(self):
        chance = random.Random(self.size)
        self.prompts = (
            [] if self.is_chat else ["Look up each unpaid invoice, and report its total."]
        )
        self.steps, self.results, self.facts = [], {}, []
        for turn in range(TURNS):
            invoice = f"A-{1001 + turn}"
            result, fact = STYLES[self.style](chance, self.size, invoice, chance.randrange(9999))
            self.results[invoice] = result
            self.facts.append(fact)
            self.steps.append(Call(f"call_{turn}", "look_up", {"invoice": invoice}))
            if self.is_chat:
                self.prompts.append(f"What is the total of invoice {invoice}?")
            if self.is_chat or turn == TURNS - 1:
                self.steps.append("I have found it.")

    def __str__(self):
        return f"{'chat' if self.is_chat else 'long task'}, {self.style}, {self.size:,}"

    def tool(self):
        def look_up(invoice: str) -> str:
            """Look up an invoice."""
            return self.results[invoice]

        return look_up


WORKLOADS = [
    (False, 4_000),
    (False, 12_000),
    (True, 4_000),
    (True, 12_000),
    (False, 2_500),
    (True, 40_000),
    (False, 7_000, "JSON"),
    (True, 25_000, "JSON"),
    (True, 7_000, "indented JSON"),
]


# Each run returns the model's prompts. A prompt is a list of texts: the tools, then each message.


def vendor_settings(server):
    names = ("api_key", "operating_point")
    return {"base_url": server.url} | {name: getattr(server, name) for name in names}


def run_langchain(work, server, side):
    import needlepath_langchain
    from langchain.agents import create_agent
    from langchain_core.utils.function_calling import convert_to_openai_tool

    from needlepath_contract.integrations.langchain import NeedlepathMiddleware
    from tests.integrations.langchain_model import ScriptedModel

    if side == "ours":
        middleware = [NeedlepathMiddleware(Trimmer(server.client(), budget=BUDGET))]
    elif side == "vendor":
        middleware = [needlepath_langchain.NeedlepathMiddleware(**vendor_settings(server))]
    else:
        middleware = []
    model = ScriptedModel(steps=work.steps)
    agent, messages = create_agent(model, [work.tool()], middleware=middleware), []
    for prompt in work.prompts:
        messages = agent.invoke({"messages": [*messages, user(prompt)]})["messages"]

    def text(message):
        return message.text + "".join(map(str, getattr(message, "tool_calls", [])))

    tools = json.dumps([convert_to_openai_tool(tool) for tool in model.tools])
    return [[tools, *map(text, prompt)] for prompt in model.prompts]


def run_strands(work, server, side):
    import needlepath_strands
    from strands import Agent, tool
    from strands.agent.conversation_manager import NullConversationManager

    from needlepath_contract.integrations.strands import NeedlepathPlugin
    from tests.integrations.strands_model import ScriptedModel

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        if side == "ours":
            # The vendor's adapter takes the place of the sliding window, so neither side has one.
            plugin = NeedlepathPlugin(Trimmer(server.client(), budget=BUDGET))
            options = {"plugins": [plugin], "conversation_manager": NullConversationManager()}
        else:
            settings = vendor_settings(server) | {"shadow": False, "per_turn": True}
            manager = needlepath_strands.NeedlepathConversationManager(**settings)
            options = {"conversation_manager": manager}
        model = ScriptedModel(work.steps)
        agent = Agent(model, tools=[tool(work.tool())], callback_handler=None, **options)
    for prompt in work.prompts:
        agent(prompt)

    def text(holder):
        return "".join(map(block_text, holder["content"]))

    def block_text(block):
        if "toolResult" in block:
            return text(block["toolResult"])
        return block["text"] if "text" in block else str(block["toolUse"])

    return [[json.dumps(model.tools), *map(text, prompt)] for prompt in model.prompts]


def run_litellm(work, server, side):
    import needlepath_litellm

    from needlepath_contract.integrations.litellm import NeedlepathGuardrail

    settings = vendor_settings(server) | {"default_on": True, "event_hook": "pre_call"}
    if side == "ours":
        guardrail = NeedlepathGuardrail(budget=BUDGET, **settings)
    else:
        guardrail = needlepath_litellm.NeedlepathGuardrail(**settings)

    def text(message):
        return message["content"] or str(message["tool_calls"])

    async def converse():
        messages, prompts, steps = [], [], iter(work.steps)
        for prompt in work.prompts:
            messages.append(user(prompt))
            for step in steps:
                data = {"messages": list(messages)}
                data = await guardrail.async_pre_call_hook(None, None, data, "acompletion") or data
                prompts.append(list(map(text, data["messages"])))
                if not isinstance(step, Call):
                    messages.append({"role": "assistant", "content": step})
                    break
                messages += chat_call(work.results[step.arguments["invoice"]], *step)
        return prompts

    return asyncio.run(converse())


# Each framework, with how many times fewer tokens our adapter is meant to be billed.
FRAMEWORKS = {
    "LangChain": (run_langchain, 5),
    "LiteLLM": (run_litellm, 5),
    "Strands": (run_strands, 2),
}


@dataclass
class Figures:
    billed: int
    model_cost: float
    prefix_kept: float
    facts: int


def measure(run, work, side):
    with StandIn() as server:
        prompts = run(work, server, side)
        billed = tokens_billed(server)
    return Figures(billed, *prompt_costs(prompts), facts_delivered(work, prompts))


def tokens_billed(server):
    """The stand-in always gives the same reply, so sending each request again gets its receipt."""
    billed = 0
    headers = {"authorization": f"Bearer {server.api_key}"}
    with httpx.Client(base_url=server.url, headers=headers, timeout=60) as client:
        for request in list(server.requests):
            reply = client.post(request.path, json=request.json).raise_for_status().json()
            if reply["outcome"] != "stood_down":
                billed += reply["usage"]["input_tokens"]
    return billed


def prompt_costs(prompts):
    """The cost under prompt caching, and the share of each prompt that the next one starts with."""
    texts = {text for prompt in prompts for text in prompt}
    tokens = {text: estimate_tokens(text) for text in texts}
    cached = 0
    for previous, prompt in zip(prompts, prompts[1:], strict=False):  # noqa: RUF007
        for before, after in zip(previous, prompt, strict=False):
            if before != after:
                break
            cached += tokens[before]
    sizes = [sum(tokens[text] for text in prompt) for prompt in prompts]
    cost = CACHED_PRICE * cached + NEW_PRICE * (sum(sizes) - cached)
    return cost, cached / sum(sizes[:-1])


def facts_delivered(work, prompts):
    """How many facts were in the prompt that came right after their tool call."""
    calls = [index for index, step in enumerate(work.steps) if isinstance(step, Call)]
    delivered = 0
    for index, fact in zip(calls, work.facts, strict=True):
        delivered += fact in " ".join(prompts[index + 1][-1].split())
    return delivered


def cached_call(size):
    """The time of a call with 200 cached results, over that of `json.dumps`, and its requests."""
    chance, messages = random.Random(size), []
    for number in range(200):
        result, _ = prose_result(chance, size, f"A-{number}", number)
        messages += [user(f"What is the total of invoice A-{number}?")]
        messages += chat_call(result, f"call_{number}")
    with StandIn() as server, server.client() as client:
        trimmer = Trimmer(client, budget=BUDGET)
        trimmer.trim(messages)
        requests_before = len(server.requests)
        ratios = [
            timeit.timeit(lambda: trimmer.trim(messages), number=5)
            / timeit.timeit(lambda: json.dumps(messages), number=5)
            for _ in range(15)
        ]
        return statistics.median(ratios), len(server.requests) - requests_before


def thousands(tokens):
    return f"{tokens / 1000:,.0f}k"


def against(ours, theirs, goal):
    ratio = theirs / ours
    missed = "" if ratio >= goal else ", missed"
    return f"{thousands(ours)} / {thousands(theirs)} ({ratio:.1f}{missed})"


def print_tables():
    """Each cell has our figure, then the vendor's, and in brackets how many times lower ours is."""
    print_heading(
        "Workload, characters in a result",
        "Framework",
        "Tokens billed",
        "Model cost",
        "Model cost, no adapter",
        "Prefix kept",
        f"Facts, of {TURNS}",
    )
    for work in (Workload(*settings) for settings in WORKLOADS):
        untrimmed = measure(run_langchain, work, "none")
        for name, (run, goal) in FRAMEWORKS.items():
            ours, theirs = measure(run, work, "ours"), measure(run, work, "vendor")
            print_row(
                str(work),
                name,
                against(ours.billed, theirs.billed, goal),
                against(ours.model_cost, theirs.model_cost, 2),
                thousands(untrimmed.model_cost),
                f"{ours.prefix_kept:.0%} / {theirs.prefix_kept:.0%}",
                f"{ours.facts}{'' if ours.facts == TURNS else ', missed'} / {theirs.facts}",
            )

    print_heading("200 cached results", "Requests", "Time, over `json.dumps`", "At most")
    for size in (2_000, 4_000, 12_000):
        ratio, requests = cached_call(size)
        goal = "5" if ratio < 5 and not requests else "5, missed"
        print_row(f"{size:,} characters each", str(requests), f"{ratio:.1f}", goal)
    print("\nThese figures come from the stand-in. The quality of answers was not measured.")
