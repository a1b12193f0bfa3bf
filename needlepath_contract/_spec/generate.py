"""Build the bindings aside, prove that they work, and only then swap them in."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import attrs

from needlepath_contract._spec import previous
from needlepath_contract._spec.bindings import write_bindings
from needlepath_contract._spec.bundle import bundle, find_routes
from needlepath_contract._spec.changes import Change
from needlepath_contract._spec.keywords import keywords_module
from needlepath_contract._spec.load import Json, Source
from needlepath_contract._spec.normal import normalise
from needlepath_contract._spec.opening import force_open
from needlepath_contract._spec.outline import Outline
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
# No setting of the user's may change the bytes of the result.
_RUFF_OPTIONS = ("--isolated", "--no-cache", "--no-respect-gitignore", "--line-length=100")
_UNIX_LINES = "--config=format.line-ending='lf'"


@attrs.frozen
class Result:
    openings: list[str]
    changes: list[Change] | None
    """None when there are no earlier bindings to compare with."""
    stale: list[str]
    """The files that differed."""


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
        changes = previous.changes_since(old.get("source.json", b""), specs)
        if stale and not check:
            _run("import", scratch, "-B", "-c", _IMPORT_EVERYTHING)
            _run("type check", scratch, "-m", "mypy", "--strict", "--config-file=", PACKAGE)
            _swap(built, target, scratch / "previous")
    return Result(openings, changes, stale)


def _build(specs: dict[str, Json], package: Path) -> list[str]:
    """Write the whole package, and return the list of openings."""
    document = _join(specs["needlepath"], specs["needle"])
    runtime = bundle(document, find_routes(document))

    opened, openings = force_open(document)
    outline = Outline(opened)
    keywords = keywords_module(opened, find_routes(opened), outline)
    write_bindings(outline, package)

    (package / "keywords.py").write_text(keywords, "utf-8")
    (package / "py.typed").touch()
    for name, data in (("schema.json", runtime), ("source.json", previous.record(specs))):
        (package / name).write_bytes(json.dumps(data, indent=1).encode() + b"\n")

    ruff = ("-m", "ruff")
    _run(
        "lint", package.parent, *ruff, "check", "--select=I,F401", "--fix", *_RUFF_OPTIONS, PACKAGE
    )
    _run("formatting", package.parent, *ruff, "format", _UNIX_LINES, *_RUFF_OPTIONS, PACKAGE)
    return openings


def _join(service: Json, needle: Json) -> Json:
    """The service's document, with Needle's schemas among its own."""
    ours, theirs = service["components"]["schemas"], needle["components"]["schemas"]
    if shared := ours.keys() & theirs.keys():
        raise UnusableInputError(f"both specs define a schema named {min(shared)}: rename one")
    return service | {"components": service["components"] | {"schemas": ours | theirs}}


def _run(step: str, folder: Path, *arguments: str) -> None:
    """Run Python in `folder`, where it finds the new bindings before any others."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("RUFF_", "MYPY"))
    }
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        output = (done.stdout + done.stderr).strip().splitlines()[-20:]
        raise UnusableInputError(f"the new bindings fail their {step}:\n  " + "\n  ".join(output))


def _files(folder: Path) -> dict[str, bytes]:
    files = {}
    for path in folder.rglob("*"):
        if path.is_file() and path.parent.name != "__pycache__":
            files[path.relative_to(folder).as_posix()] = path.read_bytes()
    return files


def _swap(built: Path, target: Path, aside: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    try:
        if target.exists():
            target.rename(aside)
        built.rename(target)
    finally:
        if aside.exists() and not target.exists():
            aside.rename(target)
