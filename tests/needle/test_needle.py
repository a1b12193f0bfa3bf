"""Needle's envelope, with tools from the real builders that `make test` installs."""

import enum
import json
import runpy
from types import SimpleNamespace
from typing import Annotated, Literal

import pydantic
import pytest

from needlepath_contract import ConfigurationError, ContractError
from needlepath_contract.needle import check_completion
from tests.support import PRIVATE, ROOT

CALL = {"name": "set_fan", "arguments": {"room": "attic", "speed": 2}}
FAN = {
    "name": "set_fan",
    "parameters": {
        "type": "object",
        "properties": {"room": {"type": "string"}, "speed": {"type": "integer", "maximum": 3}},
        "required": ["room"],
    },
}


def turn(*calls, **fields):
    return {"type": "call", "success": True, "function_calls": list(calls)} | fields


@pytest.mark.parametrize(
    ("envelope", "status"),
    [
        (turn(CALL), "calls"),
        (turn(CALL, success=False), "failed"),
        (turn(type="respond", success=False, error_code="truncated"), "failed"),
        (turn(suppressed_calls=[CALL]), "withheld"),
        (turn(type="respond", suppressed_calls=[]), "finished"),
        (turn(type="text"), "text"),
        (turn(), "refused"),
        (turn(type="refuse", error_code=0, confidence=None), "refused"),
        (turn(type="novel"), "unknown"),
    ],
)
@pytest.mark.parametrize("form", [dict, json.dumps])
def test_what_a_turn_means(envelope, status, form):
    completion = check_completion(form(envelope), [FAN] if form is dict else form([FAN]))
    assert (completion.status, completion.warnings) == (status, [])
    assert [call.arguments for call in completion.calls] == [CALL["arguments"]] * (
        status == "calls"
    )
    assert completion.type.is_known == (envelope["type"] != "novel")


def test_typed_attributes_and_unknown_keys():
    doubts = {"ungrounded": ["set_fan.room"]}
    envelope = turn(CALL, reasoning=PRIVATE, confidence=0.4, decode_tps=90, validation=doubts)
    envelope |= {"results": [object()], "novel": 1, "peak_ram_mb": "lots"}
    completion = check_completion(envelope)
    assert (completion.confidence, completion.decode_tps, completion.prefill_tps) == (0.4, 90, None)
    assert (completion.ungrounded, completion.negation) == (["set_fan.room"], False)
    assert [warning.path for warning in completion.warnings] == ["$.peak_ram_mb"]
    assert completion.raw == envelope and completion.envelope["novel"] == 1
    assert completion.reasoning == PRIVATE and PRIVATE not in repr(completion)


@pytest.mark.parametrize(
    ("envelope", "path"),
    [
        ({"success": True, "function_calls": []}, "$.type"),
        (turn(success="true"), "$.success"),
        (turn(function_calls=None), "$.function_calls"),
        (turn({"arguments": {}}), "$.function_calls[0].name"),
        (turn(CALL | {"arguments": "{}"}), "$.function_calls[0].arguments"),
        ("not json", "$"),
    ],
)
def test_a_broken_envelope(envelope, path):
    with pytest.raises(ContractError) as caught:
        check_completion(envelope)
    assert path in [violation.path for violation in caught.value.violations]


class Mode(enum.Enum):
    AUTO = "auto"
    QUIET = "quiet"


class Address(pydantic.BaseModel):
    city: str
    floor: int = pydantic.Field(0, ge=0)


class Order(pydantic.BaseModel):
    to: Address


@pytest.fixture(params=["2.0.15", "3.2.8"], scope="module")
def tools(request):
    needle = SimpleNamespace(
        **runpy.run_path(ROOT / f".venv/needle-{request.param}/needle/agent/tools.py")
    )
    gentle = needle.Field(default=1, ge=0, le=3)

    @needle.tool
    def set_fan(
        room: Literal["attic", "hall"],
        code: Annotated[str, needle.Field(pattern="^[0-9]+$")] = "0",
        speed: int = gentle,
        mode: Mode = Mode.AUTO,
    ):
        return room, speed

    @needle.tool
    def ship(order: Order, more: list[Order] | None):
        return order["to"]["city"], more

    @needle.tool
    def ping():
        return "pong"

    return {tool.__name__: tool for tool in (set_fan, ship, ping)}


FORMS = {
    "function": lambda tool: tool,
    "schema": lambda tool: tool._needle_tool,
    "openai": lambda tool: {"type": "function", "function": tool._needle_tool},
}
OSLO = {"to": {"city": "Oslo"}}


def test_checked_calls_can_be_run(tools):
    envelope = turn(
        {"name": "set_fan", "arguments": {"room": "hall", "mode": "quiet"}},
        {"name": "ship", "arguments": {"order": OSLO}},
        {"name": "ping"},
    )
    calls = check_completion(envelope, tools.values()).calls
    results = [tools[call.name](**call.arguments) for call in calls]
    assert results == [("hall", 1), ("Oslo", None), "pong"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("name", "arguments", "named"),
    [
        ("launch", {}, "launch"),
        ("set_fan", {}, "arguments.room"),
        ("set_fan", {"room": "cellar"}, "arguments.room"),
        ("set_fan", {"room": "hall", "speed": 4}, "arguments.speed"),
        ("set_fan", {"room": "hall", "speed": True}, "arguments.speed"),
        ("set_fan", {"room": "hall", "code": "1\n"}, "arguments.code"),
        ("set_fan", {"room": "hall", "colour": "red"}, "arguments.colour"),
        ("ping", {"host": "x"}, "arguments.host"),
        ("ship", {"order": {"to": {}}}, "order.to.city"),
        ("ship", {"order": OSLO, "more": [{"to": {"city": "A", "floor": -1}}]}, "[0].to.floor"),
    ],
)
def test_a_bad_call_is_named(tools, form, name, arguments, named):
    with pytest.raises(ContractError) as caught:
        check_completion(
            turn({"name": name, "arguments": arguments}), map(FORMS[form], tools.values())
        )
    assert named in str(caught.value)


def test_no_tools_at_all_allow_no_call():
    with pytest.raises(ContractError, match="known-tool"):
        check_completion(turn(CALL), [])


def test_a_reference_is_never_fetched(peer):
    server = peer()
    remote = {"properties": {"room": {"$ref": f"{server.url}/room.json"}}}
    with pytest.raises(ConfigurationError, match="set_fan"):
        check_completion(turn(CALL), [FAN | {"parameters": remote}])
    assert not server.sockets


def test_the_audit(command, tmp_path):
    turns = [turn(CALL, novel=1), turn(CALL | {"arguments": {}}), turn(success=None)]
    (log := tmp_path / "turns.jsonl").write_text("\n".join(map(json.dumps, turns)))
    (schemas := tmp_path / "tools.json").write_text(json.dumps([FAN]))
    done = command("check", "--contract", "needle", log, "--tools", schemas)
    assert done.status == 1 and 'new key "novel"' in done.out
    assert "FAILED calls/valid-arguments" in done.out and "FAILED fields/required:" in done.out
    log.write_text(json.dumps(turns[0]))
    assert command("check", "--contract", "needle", log).status == 0


@pytest.mark.parametrize(
    ("turn_type", "status"),
    [("refuse", "refused"), ("respond", "finished"), ("text", "text"), ("novel", "unknown")],
)
def test_only_a_call_turn_offers_its_calls(turn_type, status):
    completion = check_completion(turn(CALL, {"name": "unknown"}, type=turn_type), [FAN])
    assert (completion.status, completion.calls) == (status, [])
    assert [warning.clause for warning in completion.warnings] == ["calls/type"]


@pytest.mark.parametrize("key", ["input_schema", "inputSchema"])
def test_the_other_spellings_of_parameters_are_read(key):
    tool = {"name": "set_fan", key: FAN["parameters"], "outputSchema": {"properties": {}}}
    assert check_completion(turn(CALL), [tool]).calls[0].arguments == CALL["arguments"]
    with pytest.raises(ContractError, match="room"):
        check_completion(turn({"name": "set_fan"}), [{"type": "function", "function": tool}])


@pytest.mark.parametrize(
    ("tool", "advice"),
    [
        ({"name": "set_fan", "args_schema": FAN["parameters"]}, "set_fan .* args_schema"),
        ({"name": "set_fan", **FAN["parameters"]}, "set_fan .* properties"),
        (FAN | {"parameters": FAN["parameters"]["properties"]}, "parameters of the tool set_fan"),
        ({"name": "set_fan", "input_schema": json.dumps(FAN["parameters"])}, "input_schema of"),
        (turn, r"turn, has no schema: decorate it with @needle\.tool"),
    ],
)
def test_a_tool_that_cannot_be_read_is_refused_by_name(tool, advice):
    with pytest.raises(ConfigurationError, match=advice):
        check_completion(turn(), [tool])


def test_a_schema_is_read_inside_bedrocks_wrapper():
    tool = {"name": "set_fan", "inputSchema": {"json": FAN["parameters"]}}
    with pytest.raises(ContractError, match="room"):
        check_completion(turn({"name": "set_fan"}), [tool])


def test_a_tool_that_describes_only_its_output_takes_no_arguments():
    tool = {"name": "ping", "outputSchema": {"properties": {"up": {}}}}
    assert check_completion(turn({"name": "ping"}), [tool]).status == "calls"


def test_an_empty_tools_file_is_not_blamed_on_the_model(command, tmp_path):
    (turns := tmp_path / "turns.jsonl").write_text(json.dumps(turn(CALL)))
    (tools := tmp_path / "tools.json").touch()
    done = command("check", "--contract", "needle", turns, "--tools", tools)
    assert done.status == 2 and "holds no tools" in done.err
