"""Compare how two normal forms let a client in. Renaming a scheme changes nothing."""

from typing import Any

from needlepath_contract._spec import walk
from needlepath_contract._spec.changes import Changes, canonical
from needlepath_contract._spec.load import Json

_WIRE_KEYWORDS = ("type", "scheme", "in", "name")


class AuthComparison:
    def __init__(self, old: Json, new: Json, changes: Changes) -> None:
        self.changes = changes
        self.old: Json = old["components"]["securitySchemes"]
        self.new: Json = new["components"]["securitySchemes"]
        # Schemes that are alike but for their names all go by one of those names.
        self._new_names: dict[str, str] = {
            _identity(scheme): name for name, scheme in self.new.items()
        }

    def schemes(self) -> None:
        for name, scheme in self.old.items():
            path = f"auth {name}"
            if name in self.new and _on_the_wire(scheme) == _on_the_wire(self.new[name]):
                self.changes.compare_notes(scheme, self.new[name], path)
                self.changes.compare_rest(_details(scheme), _details(self.new[name]), path)
            elif _identity(scheme) not in self._new_names:
                reason = "auth scheme changed" if name in self.new else "auth scheme removed"
                self.changes.add(path, reason, breaking=True)

        old_identities = set(map(_identity, self.old.values()))
        for name, scheme in self.new.items():
            if name not in self.old and _identity(scheme) not in old_identities:
                self.changes.add(f"auth {name}", "new auth scheme", breaking=False)

    def requirements(self, old: list[Json], new: list[Json], route: str) -> None:
        """Compare the ways into one operation. Each old way has to satisfy a new one."""
        was = [self._credentials(way, self.old) for way in old]
        now = [self._credentials(way, self.new) for way in new]
        lost = [way for way, held in zip(old, was, strict=True) if not _satisfies(held, now)]
        for way in lost:
            reason = f"auth by {', '.join(way)} is no longer enough" if way else "now needs auth"
            self.changes.add(route, reason, breaking=True)
        if not lost and set(was) != set(now):
            self.changes.add(route, "auth loosened", breaking=False)

    def _credentials(self, way: Json, schemes: Json) -> frozenset[tuple[str, str]]:
        """Each scheme of a way, and each of its scopes, under the scheme's name in the new spec."""
        held = set()
        for name, scopes in way.items():
            new_name = self._new_name(name, schemes.get(name, {}))
            held |= {(new_name, scope) for scope in ["", *scopes]}
        return frozenset(held)

    def _new_name(self, name: str, scheme: Json) -> str:
        namesake = self.new.get(name, {})
        if _on_the_wire(scheme) == _on_the_wire(namesake):
            return self._new_names.get(_identity(namesake), name)
        return self._new_names.get(_identity(scheme), f"the former {name}")


def _satisfies(held: frozenset[tuple[str, str]], ways: list[frozenset[tuple[str, str]]]) -> bool:
    return any(way <= held for way in ways)


def _on_the_wire(scheme: Json) -> list[str]:
    """How the credential is sent. Of the names, only a header's ignores case."""
    kind, http_scheme, place, name = (str(scheme.get(keyword)) for keyword in _WIRE_KEYWORDS)
    is_header = place.lower() == "header"
    return [kind.lower(), http_scheme.lower(), place.lower(), name.lower() if is_header else name]


def _details(scheme: Json) -> Json:
    """The rest of a scheme, such as its OAuth flows, without wording."""
    details = {}
    for keyword, value in scheme.items():
        if keyword not in _WIRE_KEYWORDS and not walk.is_note(keyword):
            details[keyword] = value
    if isinstance(details.get("flows"), dict):
        details["flows"] = {name: _flow(flow) for name, flow in details["flows"].items()}
    return details


def _flow(flow: Any) -> Any:
    if isinstance(flow, dict) and isinstance(flow.get("scopes"), dict):
        return flow | {"scopes": sorted(flow["scopes"])}
    return flow


def _identity(scheme: Json) -> str:
    return canonical([_on_the_wire(scheme), _details(scheme)])
