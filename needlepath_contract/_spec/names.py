"""Python names for what a spec names, chosen so that no two collide."""

import re
from collections.abc import Collection

from openapi_python_client.strings import ClassName, PythonIdentifier, snake_case

# Names that the generated code uses itself. A field or a parameter gets an underscore after these.
IN_MODELS = {
    "additional_keys",
    "additional_properties",
    "cast",
    "cls",
    "d",
    "data",
    "describe",
    "field_dict",
    "from_dict",
    "prop",
    "prop_dict",
    "prop_name",
    "src_dict",
    "to_dict",
}
IN_ROUTES = IN_MODELS | {"body", "cookies", "headers", "kwargs", "params", "quote", "response"}
_IMPORTED_CLASSES = (
    "Any",
    "AuthenticatedClient",
    "Client",
    "File",
    "Literal",
    "Mapping",
    "Response",
    "T",
    "TypeVar",
    "Unset",
)

# The generator's variables for the parts of a field named `x` are `x_item`, `_parse_x` and so on.
_VARIABLE = re.compile(r"parse_(.+)|(.+?)_*(?:_item|_type_\d+)+(?:_data)?")


def numbered(stem: str, taken: Collection[str], separator: str = "") -> str:
    """`stem`, with a number after it if its snake-case form is taken."""
    name, number = stem, 1
    while snake_case(name) in taken:
        number += 1
        name = f"{stem}{separator}{number}"
    return name


class ClassNames:
    """Hands out class names. Each class gets a module, so those have to differ as well."""

    def __init__(self) -> None:
        self._modules = {snake_case(name) for name in _IMPORTED_CLASSES}

    def new(self, hint: str) -> str:
        stem = ClassName(re.sub(r"[\W_]+", " ", hint), "Model").rstrip("_")
        name = numbered(stem, self._modules)
        self._modules.add(snake_case(name))
        return name


def in_python(class_name: str) -> str:
    """A class's name in the generated code, where `Warning` becomes `Warning_`."""
    return str(ClassName(class_name, "field_"))


def attribute_names(keys: list[str]) -> dict[str, str]:
    """The attribute for each key of an object. A key that is a good name already keeps it."""
    wanted = {key: _identifier(key) for key in keys}
    stems = {name.rstrip("_") for name in wanted.values()}
    taken = set(stems)
    used = set()
    names = {}
    for key in sorted(keys, key=lambda key: wanted[key] != key):
        name = wanted[key]
        variable = _VARIABLE.fullmatch(name)
        if name in used or (variable and (variable[1] or variable[2]) in stems):
            name = numbered(name.rstrip("_"), taken, "_")
            taken.add(name)
        used.add(name)
        names[key] = name
    return names


def _identifier(key: str) -> str:
    name = str(PythonIdentifier(key, "field_"))
    return f"{name}_" if name in IN_MODELS else name
