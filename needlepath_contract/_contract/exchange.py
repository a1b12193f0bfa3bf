"""One reply, with whatever is known of the request behind it."""

import json
import re
from collections.abc import Mapping
from typing import Any, NoReturn

from needlepath_contract._contract.schema import Flaw, Json, Shape, shape
from needlepath_contract._text import decode, json_type

_TOKEN = re.compile(r"[A-Za-z0-9_.:/-]{0,64}")
_WORD = re.compile(r"[a-z_]{0,32}")


class Unparsed(str):
    """Stands for a body that is not JSON, and says why."""


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


_parse = json.JSONDecoder(parse_constant=_refuse).decode


def parse(body: Any) -> Any:
    """JSON data from bytes, text or a mapping, or else an `Unparsed`."""
    try:
        if isinstance(body, bytes | bytearray | memoryview):
            return _parse(decode(bytes(body)))
        if isinstance(body, str):
            return _parse(body.removeprefix("\ufeff"))
    except RecursionError:
        return Unparsed("JSON that is nested too deeply")
    except ValueError:
        return Unparsed("a body that is not JSON" if body else "an empty body")
    return dict(body) if isinstance(body, Mapping) else body


def error_code(raw: Any) -> str | None:
    """The service's own code in an error body. The gateway's bodies have none."""
    code = raw.get("error") if isinstance(raw, dict) else None
    return code if isinstance(code, str) else None


def request_shape(request: Json) -> Shape:
    return shape(
        "request", "ContextRequest" if "records" in request else "SimpleTextContextRequest"
    )


def sound_fields(request: Any) -> Json:
    """The fields of a request made elsewhere that have the types that the spec gives them."""
    if not isinstance(request, dict):
        return {}
    whole = request_shape(request)
    if whole.accepts(request):
        return request
    return {k: v for k, v in request.items() if k in whole.fields and whole.fields[k].accepts(v)}


class Exchange:
    """What clauses look at.

    `raw` and `sent` are as they came. `reply` and `request` hold only their well-typed parts, so a
    clause can use any field that is there. `facts` says which clauses apply.
    """

    status = 200
    headers: Mapping[str, str] = {}
    # What earlier exchanges of the same run showed, for clauses that compare replies.
    memory: Json
    _foreign_ids: list[int] | None = None

    def __init__(
        self,
        schema: Shape,
        raw: Any,
        sent: Json | None = None,
        request: Json | None = None,
        facts: tuple[str, ...] = (),
        secret: str = "",
    ) -> None:
        self.schema = schema
        self.raw = raw
        self.sent = sent
        self.request: Json = request or {}
        self.secret = secret
        self.flaws: list[Flaw] = []
        if not isinstance(raw, dict):
            self.reply: Json = {}
            self.facts = (*facts, "body")
        else:
            self.reply = raw if schema.accepts(raw) else schema.mend_fields(raw, (), self.flaws)
            self.facts = (*facts, "body", "object") if sent is None else (*facts, *_PAIR)

    def describe_body(self) -> str:
        return str(self.raw) if isinstance(self.raw, Unparsed) else json_type(self.raw)

    def records(self) -> list[Any]:
        records = self.sent.get("records") if self.sent else None
        return records if isinstance(records, list) else []

    def texts(self) -> list[str]:
        return texts_of(self.sent or {})

    def foreign_ids(self) -> list[int] | None:
        """Where `selected` names an id that was not sent. None unless every record had an id."""
        if self._foreign_ids is None and self.sent and "records" in self.sent:
            try:
                ids = {record["id"] for record in self.records()}
                named = [item["record_id"] for item in self.raw["selected"]]
                if None not in ids and "" not in ids:
                    self._foreign_ids = [i for i, name in enumerate(named) if name not in ids]
            except (KeyError, TypeError):
                pass
        return self._foreign_ids

    def missing_required_ids(self) -> int | None:
        """How many required records `selected` lacks. None if that cannot be told."""
        try:
            required = set((self.sent or {})["task"]["required_record_ids"])
            if not required or (self.sent or {}).get("return_per_record") is False:
                return None
            return len(required - {item["record_id"] for item in self.raw["selected"]})
        except (KeyError, TypeError):
            return None

    def is_quarantined(self) -> bool:
        metrics = self.raw.get("format_metrics")
        return isinstance(metrics, dict) and metrics.get("security_action") == "quarantine"

    def label(self, text: str) -> str:
        """A server's string if it is plainly a name, and otherwise only its length."""
        if "probe" in self.facts:  # The records are the suite's own.
            return text.replace(self.secret, "$NEEDLEPATH_API_KEY")[:200]
        return safe_label(text, self.secret, self.sent)

    def quote(self, text: str) -> str:
        label = self.label(text)
        return label if label != text and label.startswith("<") else json.dumps(label)


_PAIR = ("body", "object", "request")


def texts_of(request: Json) -> list[str]:
    """The caller's text, as far as it can be found even in an invalid request."""
    records = request.get("records")
    if not isinstance(records, list):
        records = [records]
    texts = [r.get("text") if isinstance(r, dict) else r for r in records]
    return [text for text in (*texts, request.get("text")) if isinstance(text, str)]


def holds_key(text: str, secret: str) -> bool:
    """Whether `text` has the key in it, or what looks like anyone's."""
    return "np_live_" in text or (secret in text if len(secret) > 7 else text == secret != "")


def safe_label(text: str, secret: str = "", request: Json | None = None) -> str:
    """`text` if it is a short name that repeats neither the key nor the caller's records."""

    def overlaps(other: str) -> bool:
        return (len(text) > 7 and text in other) or (len(other) > 7 and other in text)

    safe = _TOKEN.fullmatch(text) and not holds_key(text, secret) and not overlaps(secret)
    # A lone lowercase word, such as a new outcome, gives nothing away by also being in a record.
    if safe and (_WORD.fullmatch(text) or not any(map(overlaps, texts_of(request or {})))):
        return text
    return f"<{len(text):,} characters>"
