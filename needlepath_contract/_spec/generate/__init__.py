"""Build the bindings aside, prove that they work, and only then swap them in.

`opening` forces the spec open. From the result, `bundle` makes the schemas that are checked at run
time, and `outline` and `bindings` make the Python code.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import attrs
import openapi_spec_validator

from needlepath_contract._spec import walk
from needlepath_contract._spec.diff import Change, diff
from needlepath_contract._spec.generate.bindings import write_bindings
from needlepath_contract._spec.generate.bundle import bundle
from needlepath_contract._spec.generate.opening import force_open
from needlepath_contract._spec.load import Json, Source
from needlepath_contract._spec.normal import normalise
from needlepath_contract._spec.overlay import Overlay
from needlepath_contract.errors import UnusableInputError

PACKAGE = "needlepath_generated"

_VENDOR_FILES = ("vendor.yaml", "vendor.yml", "vendor.json")
_IMPORT_EVERYTHING = f"""
import pkgutil, {PACKAGE} as package
for module in pkgutil.walk_packages(package.__path__, "{PACKAGE}."):
    __import__(module.name)
from needlepath_contract import Client, needle
"""
# No setting of the user's may change the bytes of the result.
_RUFF_OPTIONS = ["--isolated", "--no-cache", "--no-respect-gitignore", "--line-length=100"]
_RUFF_OPTIONS += ["--target-version=py314", PACKAGE]
# Half of the time would go on reading what httpx uses inside.
_MYPY_SETTINGS = """[mypy]
strict = true
python_version = 3.14
[mypy-httpx._main,httpcore.*,anyio.*,trio.*,asyncio.*,idna.*,zstandard.*]
follow_imports = skip
"""
# A source.json without a version is of version 1, which did not record these.
_UNRECORDED = "servers webhooks callbacks links encoding style explode xml allOf discriminator"


@attrs.define
class Result:
    stale: list[str] = attrs.Factory(list)
    """The files that differed."""
    changes: list[Change] | None = None
    """What changed since the last run. None if there are no earlier bindings to compare with."""
    vendor_changes: list[Change] = attrs.Factory(list)
    """What the vendor's document changes in ours."""
    only_ours: dict[str, list[str]] = attrs.Factory(dict)
    opened: list[str] = attrs.Factory(list)
    untyped: list[str] = attrs.Factory(list)
    warnings: list[str] = attrs.Factory(list)


def generate(root: Path, check: bool = False) -> Result:
    """Rebuild `root`/generated from `root`/openapi. With `check`, only say what would differ."""
    result, folder = Result(), root / "openapi"
    vendor = [name for name in _VENDOR_FILES if (folder / name).exists()]
    if len(vendor) > 1:
        raise UnusableInputError(f"{folder} has {' and '.join(vendor)}: keep the newer one")
    sources = [Source(folder / name) for name in ["needlepath.yaml", "needle.yaml", *vendor]]
    service, needle, *theirs = map(normalise, sources)
    if theirs:
        overlay = Overlay(service, theirs[0], needle["components"]["schemas"])
        result.vendor_changes, result.only_ours = diff(service, overlay.document), overlay.only_ours
        result.warnings = [f"{vendor[0]}: {warning}" for warning in overlay.warnings]
        service = overlay.document
    specs = {"needlepath": service, "needle": needle}

    target = root / "generated" / PACKAGE
    # The scratch folder is on the target's file system, so that the swap is a rename.
    with tempfile.TemporaryDirectory(prefix=".generate-", dir=root) as name:
        scratch = Path(name).resolve()
        _build(specs, scratch / PACKAGE, result)
        old, new = _files(target), _files(scratch / PACKAGE)
        result.stale = sorted(name for name in old | new if old.get(name) != new.get(name))
        result.changes = changes_since(old.get("source.json", b""), specs)
        if result.stale and not check:
            result.warnings += [problem for source in sources for problem in _validate(source)]
            _prove(scratch)
            _swap(scratch / PACKAGE, target, scratch / "previous")
    return result


def _validate(source: Source) -> list[str]:
    """What openapi-spec-validator objects to first. It is a warning, as the file was usable."""
    try:
        openapi_spec_validator.validate(source.document)
    except RecursionError:  # It follows references by recursion, and valid ones can run in a ring.
        pass
    except Exception as error:  # Its errors have no common base.
        place = source.place(source.document, *getattr(error, "absolute_path", []))
        detail = str(error).partition("\n")[0][-150:]
        return [f"{source.path.name} is used, but is not valid at {place}: {detail}"]
    return []


def _build(specs: dict[str, Json], package: Path, result: Result) -> None:
    ours, needle = (spec["components"]["schemas"] for spec in specs.values())
    if shared := ours.keys() & needle.keys():
        raise UnusableInputError(f"both specs define a schema named {min(shared)}: rename one")
    document = specs["needlepath"] | {"components": {"schemas": ours | needle}}
    data = {"schema.json": bundle(document), "source.json": {"version": 2, **specs}}
    document, result.opened = force_open(document)
    result.untyped = write_bindings(document, package)
    (package / "py.typed").touch()
    for name, value in data.items():
        (package / name).write_bytes(json.dumps(value, indent=1).encode() + b"\n")
    ruff = (package.parent, "-m", "ruff")
    _run("lint", *ruff, "check", "--select=I,F401", "--fix", *_RUFF_OPTIONS)
    _run("formatting", *ruff, "format", "--config=format.line-ending='lf'", *_RUFF_OPTIONS)


def _prove(scratch: Path) -> None:
    _run("import", scratch, "-B", "-c", _IMPORT_EVERYTHING)
    (scratch / "mypy.ini").write_text(_MYPY_SETTINGS)
    _run("type check", scratch, "-m", "mypy", "--config-file=mypy.ini", PACKAGE)


def changes_since(recorded: bytes, specs: dict[str, Json]) -> list[Change] | None:
    """What changed since the specs in a source.json, or None if that is missing or damaged."""
    try:
        before = json.loads(recorded, object_hook=lambda it: walk.map_subschemas(it, _as_object))
        is_version_1 = "version" not in before
        if is_version_1:
            before, specs = json.loads(json.dumps([before, specs]), object_hook=_as_version_1)
        changes = [change for name in specs for change in diff(before[name], specs[name])]
        return [change for change in changes if not (is_version_1 and change.is_wording)]
    except ValueError, LookupError, TypeError, AttributeError:
        return None  # Broken bindings must not stand in the way of new ones. The command says so.


def _as_object(schema: object) -> object:
    """Earlier releases recorded the schema that allows nothing as `false`."""
    return walk.NOTHING if schema is False else schema


def _as_version_1(node: Json) -> Json:
    kept = walk.without(node, walk.ONE_OF, *_UNRECORDED.split())
    return kept | {"servers": []} if "paths" in node else kept


def _run(step: str, folder: Path, *arguments: str) -> None:
    """Run Python in `folder`, where it finds the new bindings before any others."""
    settings = {k: v for k, v in os.environ.items() if not k.startswith(("RUFF_", "MYPYPATH"))}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
    if done.returncode:
        output = (done.stdout + done.stderr).strip().splitlines()[-20:]
        raise UnusableInputError("\n  ".join([f"the new bindings fail their {step}:", *output]))


def _files(folder: Path) -> dict[str, bytes]:
    paths = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _swap(built: Path, target: Path, aside: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    try:
        if target.exists():
            target.rename(aside)
        built.rename(target)
    finally:
        if aside.exists() and not target.exists():
            aside.rename(target)
