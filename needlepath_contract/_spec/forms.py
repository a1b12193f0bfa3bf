"""A schema as a flat list of forms: alternatives that each have one type and no union.

`type: [string, "null"]`, `nullable` and an `anyOf` with a null branch all give the same two forms,
so a change of spelling is no change.
"""

from functools import cached_property
from typing import Any

import attrs

from needlepath_contract._spec import walk
from needlepath_contract._spec.changes import canonical, meaning
from needlepath_contract._spec.load import Json
from needlepath_contract._spec.tags import find_tag
from needlepath_contract._text import json_type
from needlepath_contract.errors import UnusableInputError

MAX_BRANCHES = 20_000

_UNION_KEYWORDS = ("anyOf", "discriminator", walk.WAS_ONE_OF)


@attrs.frozen(eq=False, slots=False)
class Form:
    type: str
    """A JSON type, or "any"."""
    keywords: Json
    name: str
    """The component that this form comes from, if there is one."""
    notes: Json | None
    """Those of the union's branch that this form comes from, if it comes from one."""

    @cached_property
    def fingerprint(self) -> str:
        return canonical([self.type, meaning(self.keywords)])

    @cached_property
    def fields(self) -> Json:
        """The schema of each field, including those that are only named as required."""
        required = self.keywords.get("required", [])
        return {name: {} for name in required} | dict(self.keywords.get("properties", {}))

    def holds_type_of(self, other: "Form") -> bool:
        return self.type in (other.type, "any") or (self.type, other.type) == ("number", "integer")

    def may_share_values_with(self, other: "Form") -> bool:
        """Whether neither the type, an enum nor a required field sets this form apart."""
        is_same_type = self.holds_type_of(other) or other.holds_type_of(self)
        are_enums = "enum" in self.keywords and "enum" in other.keywords
        return is_same_type and not are_enums and not self.keywords.get("required")


# A form that the sender may use, and the receiver's form that answers to it, if any.
Pair = tuple[Form, Form | None]


@attrs.frozen
class Flattened:
    forms: list[Form]
    schemas: list[Json]
    """Every union and branch that was passed on the way to the forms."""

    @property
    def one_of_marks(self) -> list[bool]:
        return [walk.WAS_ONE_OF in schema for schema in self.schemas if "anyOf" in schema]


class Flattener:
    """Flattens the schemas of one document. The same branch always gives the same `Form`."""

    def __init__(self, document: Json) -> None:
        self.document = document
        self._known: dict[object, tuple[Json, list[Form]]] = {}

    def flatten(self, root: Any) -> Flattened:
        forms: list[Form] = []
        visited: dict[object, Json] = {}
        # With each branch go the rules of the unions around it, each set of rules once.
        pending: list[tuple[Any, dict[str, Json]]] = [(root, {})]
        while pending:
            given, outer = pending.pop()
            schema = walk.deref(self.document, given)
            key = (id(schema), frozenset(outer))
            if schema is False or key in visited:
                continue
            visited[key] = schema
            if len(visited) > MAX_BRANCHES:
                raise UnusableInputError(f"a union expands to over {MAX_BRANCHES:,} branches")

            if "anyOf" not in schema:
                forms += self._forms(given, outer, is_branch=given is not root)
                continue
            if rules := _rules(schema):
                outer = outer | {canonical(rules): rules}
            pending += [(branch, outer) for branch in reversed(schema["anyOf"])]
        return Flattened(_join_enums(forms), list(visited.values()))

    def union_keywords(self, flattened: Flattened) -> list[str]:
        """How each union was written, among those where a value might fit two branches."""
        unions = [schema for schema in flattened.schemas if self._may_overlap(schema)]
        return ["oneOf" if walk.WAS_ONE_OF in union else "anyOf" for union in unions]

    def _may_overlap(self, union: Json) -> bool:
        """False when constants, types or a tag keep the branches apart."""
        branches = [walk.deref(self.document, branch) for branch in union.get("anyOf", [])]
        branches = [branch for branch in branches if branch not in (False, {"type": ["null"]})]
        if len(branches) < 2:
            return False
        if all("enum" in branch for branch in branches):
            values = [canonical(value) for branch in branches for value in branch["enum"]]
            return len(set(values)) < len(values)
        kinds = [kind for branch in branches for kind in _types(branch)]
        kinds = ["number" if kind == "integer" else kind for kind in kinds]
        if "any" not in kinds and len(set(kinds)) == len(kinds):
            return False
        return find_tag(self.document, union) is None

    def _forms(self, given: Json, outer: dict[str, Json], is_branch: bool) -> list[Form]:
        schema = walk.deref(self.document, given)
        key = (id(schema), is_branch, *outer)
        if key not in self._known:
            keywords = _rules(schema)
            for rules in reversed(outer.values()):
                keywords = _join(rules, keywords)
            notes = walk.notes(schema) if is_branch else None
            forms = _split_by_type(keywords, walk.ref_name(given), notes)
            self._known[key] = (schema, forms)  # The schema is held, so that its id stays its own.
        return self._known[key][1]


def _rules(schema: Json) -> Json:
    rules = {}
    for keyword, value in schema.items():
        is_rule = not walk.is_note(keyword) or keyword == "x-extensible-enum"
        if is_rule and keyword not in _UNION_KEYWORDS:
            rules[keyword] = value
    if "unevaluatedProperties" in rules and "additionalProperties" not in rules:
        rules["additionalProperties"] = rules.pop("unevaluatedProperties")
    return rules


def _join(union: Json, branch: Json) -> Json:
    """The rules of a union together with those of one branch.

    Where both have a rule, the branch's counts. The union's goes into `allOf`, which is not judged.
    """
    if branch.get("type") == ["null"] and "null" in union.get("type", ["null"]):
        return branch
    joined = union | branch
    overridden = {}
    for keyword in union.keys() & branch.keys():
        outer, inner = union[keyword], branch[keyword]
        if keyword == "required":
            joined[keyword] = list(dict.fromkeys(outer + inner))
        elif keyword == "type":
            joined[keyword] = walk.common_types([outer, inner])
        elif keyword == "properties":
            joined[keyword] = outer | inner
            if shared := {name: outer[name] for name in outer if name in inner}:
                overridden[keyword] = shared
        elif canonical(outer) != canonical(inner):
            overridden[keyword] = outer
    if overridden:
        joined["allOf"] = [*joined.get("allOf", []), overridden]
    return joined


def _split_by_type(keywords: Json, name: str, notes: Json | None) -> list[Form]:
    kinds = _types(keywords)
    rules = {keyword: value for keyword, value in keywords.items() if keyword != "type"}
    if "enum" in rules:
        if None not in rules["enum"]:
            kinds = [kind for kind in kinds if kind != "null"]
        rules["enum"] = [value for value in rules["enum"] if value is not None]

    forms = []
    for kind in kinds:
        if kind == "null" and (len(kinds) > 1 or "enum" in rules):
            forms.append(Form(kind, {}, "", None))  # The rules are about the other types.
        else:
            forms.append(Form(kind, rules, name, notes))
    return forms


def _types(keywords: Json) -> list[str]:
    """The types that a schema lists, or else those that it implies."""
    if "type" in keywords:
        return walk.types(keywords)
    if "enum" in keywords:
        return sorted({json_type(value) for value in keywords["enum"]})
    if "properties" in keywords or "required" in keywords:
        return ["object"]
    return ["any"]


def _join_enums(forms: list[Form]) -> list[Form]:
    """A union of constants is one enum."""
    groups: dict[object, list[Form]] = {}
    for form in forms:
        key: object = "null" if form.type == "null" and not form.keywords else id(form)
        if "enum" in form.keywords:
            key = canonical([form.type, form.keywords | {"enum": None}])
        groups.setdefault(key, []).append(form)

    joined = []
    for first, *others in groups.values():
        if others and "enum" in first.keywords:
            values = [value for form in (first, *others) for value in form.keywords["enum"]]
            first = attrs.evolve(first, keywords=first.keywords | {"enum": values})
        joined.append(first)
    return joined


def pair_up(sent: list[Form], taken: list[Form]) -> list[Pair]:
    """Match forms by name, then by content, and then by likeness."""
    if len(sent) == len(taken) == 1:
        return [(sent[0], taken[0] if taken[0].holds_type_of(sent[0]) else None)]

    by_name: dict[tuple[str, str], list[Form]] = {}
    by_content: dict[str, list[Form]] = {}
    for form in taken:
        by_name.setdefault((form.name, form.type), []).append(form)
        by_content.setdefault(form.fingerprint, []).append(form)
    sent_names = {form.name for form in sent if form.name}

    pairs = []
    for form in sent:
        namesakes = by_name.get((form.name, form.type), []) if form.name else []
        twins = by_content.get(form.fingerprint, [])
        fitting = [other for other in namesakes if other in twins] or namesakes or twins
        if not fitting:
            fitting = [other for other in taken if other.holds_type_of(form)]
            if form.name:
                # A named branch that is gone is one change, not a list of how a sibling differs.
                others = sent_names - {form.name}
                fitting = [other for other in fitting if other.name not in others]
        pairs.append((form, _most_alike(form, fitting)))
    return pairs


def _most_alike(form: Form, candidates: list[Form]) -> Form | None:
    if len(candidates) == 1:
        return candidates[0]

    def likeness(other: Form) -> tuple[float, ...]:
        ours, theirs = form.fields, other.fields
        shared = ours.keys() & theirs.keys()
        equal = [name for name in shared if ours[name] == theirs[name]]
        tags = [name for name in equal if ours[name] and len(ours[name].get("enum", [])) == 1]
        rules = [key for key, value in form.keywords.items() if other.keywords.get(key) == value]
        return (
            form.type == other.type,
            len(tags),
            len(shared) / max(len(ours.keys() | theirs.keys()), 1),
            len(equal),
            len(rules),
            canonical([form.keywords, form.notes]) == canonical([other.keywords, other.notes]),
        )

    return max(candidates, key=likeness, default=None)
