"""A hash of the source code that a stage runs, wherever offlens is installed."""

import ast
from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from pathlib import Path

PACKAGE = Path(__file__).parent.parent


def fingerprint(*modules: str, lazy_imports: bool = False, files: Iterable[Path] = ()) -> str:
    """Covers these modules, the offlens modules that they import, and further `files`.

    Imports inside functions are optional features, and count only with `lazy_imports`.
    """
    waiting = [*filter(None, map(_source, modules)), *files]
    found = set()
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            if file.suffix == ".py":
                waiting += filter(None, map(_source, _imports(file, lazy_imports)))
    # Read as text, so that a checkout with other line endings agrees.
    digests = sorted(sha256(file.read_text("utf-8").encode()).digest() for file in found)
    return sha256(b"".join(digests)).hexdigest()


def _source(module: str) -> Path | None:
    package, *parts = module.split(".")
    if package != "offlens" or not parts:
        return None
    base = PACKAGE.joinpath(*parts)
    return next(
        (file for file in (base.with_suffix(".py"), base / "__init__.py") if file.is_file()), None
    )


@cache
def _imports(file: Path, lazy: bool) -> list[str]:
    tree = ast.parse(file.read_bytes())
    names = []
    for node in ast.walk(tree) if lazy else tree.body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names
