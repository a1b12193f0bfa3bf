"""Where an operation is served. To `diff`, a server's base path is part of each route."""

import re

from needlepath_contract._spec.load import Json, Source

# "https://host", "//host" or "host.example", and then the path. A relative URL has no origin.
_URL = re.compile(r"([^/]*//[^/]*|[^/.]+\.[^/]*|)\.?(.*)", re.DOTALL)


def server_urls(source: Source, holder: Json) -> list[str]:
    """The URLs that a `servers` list stands for, the default one first.

    Each variable takes its default, and then each of its other values in turn.
    """
    urls = []
    for server in source.object_list(holder, "servers"):
        template = source.member(server, "url", str)
        variables = source.object_map(server, "variables")
        defaults = {name: item["default"] for name, item in variables.items() if "default" in item}
        urls.append(_expand(template, defaults))
        for name, variable in variables.items():
            for value in source.optional(variable, "enum", list):
                urls.append(_expand(template, defaults | {name: value}))
    return list(dict.fromkeys(urls))


def _expand(template: str, values: Json) -> str:
    return re.sub(r"{([^{}]*)}", lambda found: str(values.get(found[1], found[0])), template)


def split(url: str) -> tuple[str, str]:
    """A server's origin and base path. Either may be empty."""
    match = _URL.fullmatch(url)
    assert match, "every part of the pattern is optional"
    base_path = match[2].strip("/")
    return match[1], f"/{base_path}" if base_path else ""


def addresses(document: Json, path: str, operation: Json) -> list[tuple[str, str]]:
    """The origin and whole path of each place that serves an operation, the default one first."""
    urls = operation.get("servers") or document["servers"] or [""]
    return [(origin, base_path + path) for origin, base_path in map(split, urls)]
