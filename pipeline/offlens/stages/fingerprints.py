"""A hash of the code that can change a stage's result, wherever offlens is installed."""

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import sha256
from pathlib import Path

from offlens.envs.making import EnvSpec
from offlens.stages.imports import PACKAGE, imported_files

# These store, schedule and report work, and decide nothing in it.
_BOOKKEEPING = (
    "errors",
    "files",
    "claims",
    "workers",
    "agents.checkpoints",
    "learning.compile_cache",
    "stages.ownership",
    "stages.scratch",
)


def fingerprint(*modules: str, without: Iterable[str] = (), files: Iterable[Path] = ()) -> str:
    """Covers these modules, ours or a user's, with all that they import, and further `files`.

    `without` names parts of offlens that this work imports but never runs.
    """
    skipped = [f"offlens.{name}" for name in (*_BOOKKEEPING, *without)]
    sources, versions = imported_files(modules, skipped)
    digests = [_digest(file) for file in {*sources, *files}]
    return sha256(repr([sorted(digests), sorted(versions)]).encode()).hexdigest()


def env_modules(env: EnvSpec | None) -> list[str]:
    """An id such as `maze:Maze-v0` names the module that registers it."""
    return [f"{env.id.partition(':')[0]}.*"] if env and ":" in env.id else []


def _digest(file: Path) -> str:
    content = file.read_bytes()
    if file.suffix == ".py":
        content = _meaning(content, own=file.is_relative_to(PACKAGE))
    # With the name, since two files may swap their contents; and alike in any line endings.
    return sha256(file.name.encode() + content.replace(b"\r\n", b"\n")).hexdigest()


@cache
def _meaning(source: bytes, own: bool) -> bytes:
    try:
        return " ".join(_words(ast.parse(source), own)).encode()
    except SyntaxError:  # Python will say so, if that file is ever imported.
        return source


def _words(node: object, own: bool) -> Iterator[str]:
    """Code without its comments, layout and docstrings, and our own without its error messages.

    Not ast.dump, which differs between versions of Python.
    """
    match node:
        case ast.Expr(value=ast.Constant()):
            pass
        case ast.Raise(exc=ast.Call(func=kind)) if own:
            yield from _words([ast.Raise(), kind], own)
        case ast.Constant(value=value):
            yield ascii(value)
        case ast.AST():
            yield f"({type(node).__name__}"
            for field, value in ast.iter_fields(node):
                if words := list(_words(value, own)):
                    yield from (field, *words)
            yield ")"
        case list():
            for item in node:
                yield from ["None"] if item is None else _words(item, own)
        case str() | int():
            yield ascii(node)
