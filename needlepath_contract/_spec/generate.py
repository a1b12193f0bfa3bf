"""Build the bindings aside, prove that they work, and only then swap them in."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import attrs
import jsonschema_rs

from needlepath_contract._spec.bindings import write_bindings
from needlepath_contract._spec.bundle import bundle, find_routes
from needlepath_contract._spec.diff import Change, diff
from needlepath_contract._spec.load import Json, Source
from needlepath_contract._spec.normal import normalise
from needlepath_contract._spec.opening import force_open
from needlepath_contract.errors import UnusableInputError

PACKAGE = "needlepath_generated"
_SPECS = ("needlepath", "needle")
_IMPORT_EVERYTHING = f"""
import pkgutil, {PACKAGE} as package
for module in pkgutil.walk_packages(package.__path__, "{PACKAGE}."):
    __import__(module.name)
from needlepath_contract import Client
import needlepath_contract.needle
"""


@attrs.frozen
class Result:
    openings: list[str]
    changes: list[Change] | None  # None when there are no earlier bindings to compare with.
    stale: list[str]


def generate(root: Path, check: bool = False) -> Result:
    """Rebuild `root`/generated from `root`/openapi. With `check`, only say what would differ."""
    specs = {name: normalise(Source(root / "openapi" / f"{name}.yaml")) for name in _SPECS}
    target = root / "generated" / PACKAGE
    # The scratch folder is on the target's file system, so that the swap is a rename.
    with tempfile.TemporaryDirectory(prefix=".generate-", dir=root) as folder:
        scratch = Path(folder).resolve()
        built = scratch / PACKAGE
        openings = _build(specs, built)
        old, new = _files(target), _files(built)
        stale = sorted(name for name in old | new if old.get(name) != new.get(name))
        result = Result(openings, _changes(old.get("source.json", b""), specs), stale)
        if stale and not check:
            _run("import", scratch, "-B", "-c", _IMPORT_EVERYTHING)
            _run("type check", scratch, "-m", "mypy", "--strict", "--config-file=", PACKAGE)
            _swap(built, target, scratch / "previous")
    return result


def _build(specs: dict[str, Json], built: Path) -> list[str]:
    schemas = specs["needle"]["components"]["schemas"]
    if both := schemas.keys() & specs["needlepath"]["components"]["schemas"].keys():
        raise UnusableInputError(f"both specs define a schema named {min(both)}: rename one")
    document = json.loads(json.dumps(specs["needlepath"]))
    document["components"]["schemas"] |= schemas
    routes = find_routes(document)
    runtime = bundle(document, routes)
    for side in ("request", "reply"):
        for name in runtime[side]:
            try:
                jsonschema_rs.Draft202012Validator(
                    {"$defs": runtime[side], "$ref": f"#/$defs/{name}"}
                )
            except ValueError as error:
                where = "/".join(map(str, getattr(error, "instance_path", [])[1:])) or name
                problem = str(error).splitlines()[0]
                raise UnusableInputError(f"#/components/schemas/{where}: {problem}") from None

    opened, openings = force_open(document)
    write_bindings(opened, find_routes(opened), built, built.parent)
    (built / "py.typed").touch()
    for name, data in (("schema.json", runtime), ("source.json", specs)):
        (built / name).write_bytes(json.dumps(data, indent=1).encode() + b"\n")
    alone = ("--isolated", "--no-cache", "--no-respect-gitignore", "--line-length=100", PACKAGE)
    _run("lint", built.parent, "-m", "ruff", "check", "--select=I,F401", "--fix", *alone)
    unix = "--config=format.line-ending='lf'"
    _run("formatting", built.parent, "-m", "ruff", "format", unix, *alone)
    return openings


def _run(step: str, folder: Path, *arguments: str) -> None:
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("RUFF_", "MYPY"))}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        output = (done.stdout + done.stderr).strip().splitlines()[-20:]
        raise UnusableInputError(f"the new bindings fail their {step}:\n  " + "\n  ".join(output))


def _files(folder: Path) -> dict[str, bytes]:
    paths = (p for p in folder.rglob("*") if p.is_file() and p.parent.name != "__pycache__")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _changes(previous: bytes, specs: dict[str, Json]) -> list[Change] | None:
    try:
        before = json.loads(previous)
        return [change for name in _SPECS for change in diff(before[name], specs[name])]
    except (ValueError, LookupError, TypeError):
        return None


def _swap(built: Path, target: Path, previous: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    try:
        if target.exists():
            target.rename(previous)
        built.rename(target)
    finally:
        if previous.exists() and not target.exists():
            previous.rename(target)
