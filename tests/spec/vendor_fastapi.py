"""What a vendor might export from FastAPI. It is our own reading of the API reference."""

import enum
from typing import Annotated, Any

import fastapi
import pydantic


class Model(pydantic.BaseModel, extra="forbid"):
    pass


class Kind(enum.StrEnum):
    external_data = enum.auto()
    user_input = enum.auto()
    llm_response = enum.auto()
    tool_call = enum.auto()
    tool_result = enum.auto()
    error = enum.auto()
    artifact = enum.auto()
    tool_schema = enum.auto()


class Chunk(Model):
    text: str
    id: str | None = None
    kind: Kind = Kind.external_data
    title: str | None = None
    attributes: dict[str, Any] | None = None


class Question(Model):
    prompt: str
    required_record_ids: list[str] | None = None


class Allowance(Model):
    max_context_tokens: int = pydantic.Field(gt=0)
    operating_point: str | None = None
    # A field that is only ever written splits the model into -Input and -Output.
    hold: Annotated[int, pydantic.PlainSerializer(str, return_type=str)] = 0


class Hit(Model):
    record_id: str
    score: float | None = None
    excerpt: str | None = None
    span: tuple[int, int] | None = None


def export(is_a_month_later=False):
    class SelectIn(Model):
        records: list[Chunk] | None = None
        text: str | None = None
        task: Question
        budget: Allowance
        request_id: str | None = pydantic.Field(None, max_length=128)
        return_per_record: bool = True
        if is_a_month_later:
            locale: str | None = None

    outcomes = ["engaged", "escalated", "stood_down"] + ["rerouted"] * is_a_month_later

    class SelectOut(Model):
        request_id: str
        rendered_context: str
        tokens_before: int
        tokens_after: int
        tokens_saved: int
        records_available: int
        records_selected: int
        fallback_used: bool
        outcome: str = pydantic.Field(examples=outcomes)
        engine_latency_ms: float
        policy_version: str | None = None
        selected: list[Hit] | None = None
        safety: dict[str, Any] | None = None
        format_metrics: dict[str, Any] | None = None
        usage: dict[str, Any] | None = None
        if is_a_month_later:
            region: str
        else:
            cache_hit: bool = False

    class Estimate(Model):
        tokens: int
        budget: Allowance

    app = fastapi.FastAPI(title="adapter", servers=[{"url": "http://localhost:8000"}])

    @app.post("/v1/context/select", tags=["engine"])
    def select(body: SelectIn, authorization: Annotated[str, fastapi.Header()]) -> SelectOut: ...

    @app.get("/v1/health")
    def health() -> dict[str, str]: ...

    @app.post("/v1/estimates", tags=["engine"], operation_id="estimate")
    def estimate(task: Question) -> Estimate: ...

    return app.openapi()
