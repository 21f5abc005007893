"""A hash of the code that can change a stage's result, wherever offlens is installed."""

import ast
import json
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import file_digest, sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

from offlens._util.imports import PACKAGE, imported_files

LIBRARIES = ("torch", "numpy", "gymnasium", "minigrid", "minatar")

# These store, schedule and report work, and decide nothing in it.
_BOOKKEEPING = (
    "_util.errors",
    "_util.files",
    "_util.claims",
    "_util.progress",
    "_util.startup",
    "_util.workers",
    "envs.sending",
    "training.checkpoints",
    "learning.backend.compile_cache",
    "study.ownership",
    "study.plans",
    "study.scratch",
)


def fingerprint(*modules: str, without: Iterable[str] = (), files: Iterable[Path] = ()) -> str:
    """Covers these modules, ours or a user's, with all that they import, and further `files`.

    `without` names parts of offlens that this work imports but never runs.
    """
    skipped = [f"offlens.{name}" for name in (*_BOOKKEEPING, *without)]
    sources, versions = imported_files(modules, skipped)
    digests = [_digest(file) for file in {*sources, *files}]
    return sha256(repr([sorted(digests), sorted(versions)]).encode()).hexdigest()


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


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def work_key(plan: Any, inputs: Iterable[Path] = ()) -> str:
    """Stands for the parameters, the code, the input files and the libraries."""
    libraries = [version(name) for name in LIBRARIES]
    content = json.dumps([plan, [file_hash(path) for path in inputs], libraries], sort_keys=True)
    return sha256(content.encode()).hexdigest()[:32]
