"""The source files that some modules import, found by reading them and not by running them."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.machinery import all_suffixes
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from pathlib import Path

PACKAGE = Path(__file__).parent.parent

# A study does not go stale when a library that offlens itself runs on is upgraded.
_OUR_LIBRARIES = {"gymnasium", "minatar", "minigrid", "numpy", "polars", "pydantic", "torch"}
_INSTALLED = {"site-packages", "dist-packages"}
# Text that may name a module, as for import_module or as an environment's entry point.
_MODULE_NAME = re.compile(r"([A-Za-z_]\w*(?:\.\w+)*)(?:\.|:[\w./-]*)?")
_WHOLE = ".*"


def imported_files(modules: Iterable[str], skipped: Sequence[str]) -> tuple[set[Path], set[str]]:
    """Files of offlens and of the user, and the versions of packages that the user's import.

    A name may end in `.*` for a package with all of its modules.
    """
    waiting, seen = list(modules), set()
    files: set[Path] = set()
    versions: set[str] = set()
    while waiting:
        name = waiting.pop()
        if name in seen or any(f"{name}.".startswith(f"{part}.") for part in skipped):
            continue
        seen.add(name)
        top, *parts = name.removesuffix(_WHOLE).split(".")
        if top in _OUR_LIBRARIES or top in sys.stdlib_module_names:
            continue
        for home in _homes(top):
            if top != "offlens" and _INSTALLED & set(home.parts):
                versions |= _versions(top)
                continue
            for file, package in _files(home, parts, name.endswith(_WHOLE)):
                files.add(file)
                if file.suffix == ".py":
                    waiting += _imports(file.read_bytes(), package, file.is_relative_to(PACKAGE))
        if parts[:1] == ["algorithms"] and top == "offlens":
            # A study's algorithms/ folder is a part of that package.
            for file, package in _files(Path.cwd() / "algorithms", parts[1:], False):
                files.add(file)
                if file.suffix == ".py":
                    waiting += _imports(file.read_bytes(), f"offlens.{package}", False)
    return files, versions


def _homes(top: str) -> list[Path]:
    """Where a top-level module lies, without a file's suffix."""
    if top == "offlens":
        return [PACKAGE]
    try:
        spec = find_spec(top)
    except ValueError:  # Such as __main__, which has no spec.
        spec = None
    if spec and spec.submodule_search_locations:
        return list(map(Path, spec.submodule_search_locations))
    if spec and spec.has_location and spec.origin:
        return [Path(spec.origin).with_name(top)]
    # A function may put the study's folder on the path just before it imports.
    return [Path.cwd() / top]


def _files(home: Path, parts: list[str], whole: bool) -> Iterator[tuple[Path, str]]:
    """What importing that module runs, each file with the package that it is in."""
    module = home.joinpath(*parts)
    # offlens's own __init__ only loads names on demand.
    packages = [home.joinpath(*parts[:depth]) for depth in range(home == PACKAGE, len(parts) + 1)]
    suffixes = [".py"] if home == PACKAGE else all_suffixes()
    within = module.rglob("*.py") if whole else ()
    candidates = [
        *(package / "__init__.py" for package in packages),
        *(module.with_name(module.name + suffix) for suffix in suffixes),
        *(own for own in within if not _INSTALLED & set(own.relative_to(module).parts)),
    ]
    for file in filter(Path.is_file, candidates):
        yield file, ".".join(file.parent.relative_to(home.parent).parts)


@cache
def _imports(source: bytes, package: str, own: bool) -> list[str]:
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return []
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else None
            module = ".".join(filter(None, [above, node.module]))
            names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
        elif not own and isinstance(node, ast.Constant) and isinstance(node.value, str):
            named = _MODULE_NAME.fullmatch(node.value)
            names += [named[1] + _WHOLE] if named else []
    return [
        name for name in names if name.startswith("offlens.") or (not own and name[:1].strip("."))
    ]


@cache
def _versions(top: str) -> set[str]:
    return {f"{name} {version(name).partition('+')[0]}" for name in _owners().get(top, [])}


_owners = cache(packages_distributions)
