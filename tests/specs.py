"""Our spec as data that a test can edit."""

import copy
import functools
import json

from needlepath_contract._spec.load import Source
from tests.support import ROOT


@functools.cache
def _text():
    return json.dumps(Source(ROOT / "openapi/needlepath.yaml").document)


def edited(changes):
    """Keys are paths joined by spaces, from the schemas or, after "#", the root. `...` removes."""
    spec = json.loads(_text())
    for path, value in changes.items():
        first, *steps = path.split()
        *steps, last = steps if first == "#" else ["components", "schemas", first, *steps]
        holder = spec
        for step in steps:
            holder = holder[int(step) if isinstance(holder, list) else step]
        if value is ...:
            del holder[last]
        else:
            holder[last] = value(holder[last]) if callable(value) else copy.deepcopy(value)
    return spec


def ref(name, **siblings):
    return {"$ref": f"#/components/schemas/{name}", **siblings}
