"""Rewrite any OpenAPI 3.0 or 3.1 document into one small dialect, so that later steps stay simple.

In the normal form, only a schema can be a `$ref`, and it always names a component. Each operation
carries the parameters, security and servers that it inherits. A setting that only repeats its
default is left out. Keywords that mean nothing here are kept as they are, so that `diff` can tell
when they change. `merge` does the same for schemas.
"""

from needlepath_contract._spec import walk
from needlepath_contract._spec.load import Json, Source
from needlepath_contract._spec.merge import Merger
from needlepath_contract._spec.servers import server_urls

_FORM_STYLE_PLACES = ("query", "cookie")


def normalise(source: Source) -> Json:
    try:
        return _Normaliser(source).document()
    except RecursionError:
        raise source.error("#", "the document is nested too deeply") from None


def _without(holder: Json, *keys: str) -> Json:
    return {key: value for key, value in holder.items() if key not in keys}


class _Normaliser:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.components = source.optional(source.document, "components", dict)
        self.merger = Merger(source, source.optional(self.components, "schemas", dict))
        # The operations and headers being rewritten. Either can lead back to itself.
        self.inside: list[int] = []

    def document(self) -> Json:
        source, given = self.source, self.source.document
        result = _without(given, "openapi", "security", "webhooks")
        result["info"] = source.optional(given, "info", dict)
        result["servers"] = server_urls(source, given)
        result["paths"] = self.path_items(source.optional(given, "paths", dict))
        if webhooks := source.optional(given, "webhooks", dict):
            result["webhooks"] = {name: self.path_item(webhooks, name) for name in webhooks}
        if source.dynamic_anchors:  # A `$dynamicRef` can lead to any of these.
            result["$dynamicAnchor"] = source.dynamic_anchors

        for section in ("responses", "parameters", "requestBodies", "headers", "pathItems"):
            source.object_map(self.components, section)  # Refuses a broken reference, used or not.
        result["components"] = {
            "schemas": self.merger.components(),
            "securitySchemes": source.object_map(self.components, "securitySchemes"),
        }
        return result

    def path_items(self, paths: Json) -> Json:
        return {path: self.path_item(paths, path) for path in paths if not path.startswith("x-")}

    def path_item(self, holder: Json, key: str) -> Json:
        """The operations of a path, by method."""
        # The fields beside a path item's `$ref` count as well as those behind it.
        places = [self.source.follow_member(holder, key), holder[key]]
        places = places[:1] if places[0] is places[1] else places
        shared: Json = {"parameters": []}
        for place in places:
            shared["parameters"] += self.source.object_list(place, "parameters")
            if servers := server_urls(self.source, place):
                shared["servers"] = servers
            others = _without(place, "$ref", "parameters", "servers", *walk.METHODS)
            shared |= {name: value for name, value in others.items() if not walk.is_note(name)}

        operations = {}
        for place in places:
            for method in walk.METHODS:
                if method in place:
                    given = self.source.follow_member(place, method)
                    operations[method] = self.operation(given, shared)
        return operations

    def operation(self, given: Json, shared: Json) -> Json:
        source = self.source
        result = shared | _without(given, "servers", "callbacks")
        source.optional(given, "operationId", str)
        source.strings(given, "tags")
        if servers := server_urls(source, given):
            result["servers"] = servers
        result["security"] = self.security(given if "security" in given else source.document)

        parameters = {}
        for parameter in [*shared["parameters"], *source.object_list(given, "parameters")]:
            key = (source.member(parameter, "in", str), source.member(parameter, "name", str))
            parameters[key] = self.parameter(parameter, parameter["in"])
        result["parameters"] = list(parameters.values())

        if "requestBody" in given:
            result["requestBody"] = self.message(source.follow_member(given, "requestBody"))
        responses = source.member(given, "responses", dict) if "responses" in given else {}
        result["responses"] = {
            status: self.message(source.follow_member(responses, status))
            for status in responses
            if not status.startswith("x-")
        }
        if callbacks := self.callbacks(given):
            result["callbacks"] = callbacks
        return result

    def security(self, holder: Json) -> list[Json]:
        """Each way to be let in. The way that needs nothing is an empty object."""
        ways: list[Json] = []
        for way in self.source.object_list(holder, "security"):
            ways.append({scheme: self.source.strings(way, scheme) for scheme in way})
        return ways or [{}]

    def callbacks(self, operation: Json) -> Json:
        """A path item for each callback's name and URL."""
        if id(operation) in self.inside:
            return {}
        self.inside.append(id(operation))
        found = {}
        for name, callback in self.source.object_map(operation, "callbacks").items():
            for url, item in self.path_items(callback).items():
                found[f"{name} {url}"] = item
        self.inside.pop()
        return found

    def message(self, given: Json) -> Json:
        """A request body or a response."""
        result = _without(given, "links")
        content = self.source.object_map(given, "content")
        result["content"] = {name: self.media(media) for name, media in content.items()}
        result["headers"] = self.headers(given)
        if links := self.source.object_map(given, "links"):
            result["links"] = {name: _without(link, "description") for name, link in links.items()}
        return result

    def headers(self, holder: Json) -> Json:
        if id(holder) in self.inside:
            return {}
        self.inside.append(id(holder))
        given = self.source.object_map(holder, "headers")
        found = {name: self.parameter(header, "header") for name, header in given.items()}
        self.inside.pop()
        return found

    def media(self, given: Json) -> Json:
        result = _without(given, "encoding") | {"schema": self.merger.schema(given)}
        for name, encoding in self.source.object_map(given, "encoding").items():
            headers = {"headers": self.headers(encoding)}
            result.setdefault("encoding", {})[name] = encoding | headers
        return self.with_examples(given, result)

    def parameter(self, given: Json, place: str) -> Json:
        """A parameter or a header. Its schema is lifted out of `content`, if it is there."""
        result = _without(given, "content") | {"schema": self.merger.schema(given)}
        for name, media in self.source.object_map(given, "content").items():
            described = self.media(media)
            result["schema"] = described.pop("schema")
            result.setdefault("content", {})[name] = described

        default_style = "form" if place in _FORM_STYLE_PLACES else "simple"
        defaults = {
            "style": default_style,
            "explode": given.get("style", default_style) == "form",
            "allowReserved": False,
            "allowEmptyValue": False,
        }
        for key, default in defaults.items():
            if result.get(key) == default:
                del result[key]
        return self.with_examples(given, result)

    def with_examples(self, given: Json, result: Json) -> Json:
        """`result`, with each example that is a reference written out."""
        examples = given.get("examples")
        if isinstance(examples, dict):
            result["examples"] = {name: self.source.follow(item) for name, item in examples.items()}
        return result
