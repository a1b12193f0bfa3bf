"""What holds for any history."""

import json

from hypothesis import given
from hypothesis import strategies as st

from needlepath_contract import (
    Trimmer,
)
from tests.histories import (
    FORMATS,
    LATER_QUESTION,
    PAGE,
    QUESTION,
    TAINTED,
    user,
)

steps = st.lists(
    st.tuples(
        st.sampled_from([QUESTION, LATER_QUESTION, None]),
        st.sampled_from([PAGE, TAINTED, "Done."]),
        st.sampled_from(["call_1", "call_2"]),
    ),
    max_size=5,
)


def test_each_prompt_extends_the_last_for_any_worker(standin):
    client = standin.client()
    veteran = Trimmer(client, budget=100)

    @given(st.sampled_from(FORMATS), steps)
    def check(call, steps):
        messages, prompt = [user(QUESTION)], []
        for question, output, call_id in steps:
            messages += [user(question)] if question else []
            messages += call(output, call_id)
            previous, prompt = prompt, veteran.trim(messages)
            assert prompt[: len(previous)] == previous and len(prompt) == len(messages)
        assert Trimmer(client, budget=100).trim(messages) == veteran.trim(messages)
        assert "Mallory" not in json.dumps(prompt)

    check()


names = st.sampled_from(
    "role type content text output tool_calls function id call_id name input arguments".split()  # noqa: SIM905
)
words = st.sampled_from(
    "user tool assistant text tool_use tool_result function_call shell_call_output".split()  # noqa: SIM905
)
junk = st.recursive(
    words | st.none() | st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=4),
)


def test_malformed_messages_pass_through(standin):
    trimmer = Trimmer(standin.client(), budget=10_000)

    @given(st.lists(st.fixed_dictionaries({"role": words, "type": junk, "content": junk}) | junk))
    def check(messages):
        assert trimmer.trim([user(QUESTION), *messages])[1:] == messages

    check()
