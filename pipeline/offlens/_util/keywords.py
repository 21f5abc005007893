"""Messages are written once, with the command's flags, and respelled for Python and params.yaml."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_SWITCHES = "force|update|resume|last|accept-jpeg"
_OPTIONS = (
    "action-(?:kind|count|low|high)|horizon|repeated-ids|decimal|"
    "reference|(?:min|max)-return|discount|env|data|table"
)
_SPELLINGS = {
    r"column (\w+)=(\w*)": r'columns={"\1": "\2"}',
    r"column (\w+)": r'columns["\1"]',
    rf"({_SWITCHES})": r"\1=True",
    rf"({_OPTIONS}) (discrete|continuous|join|split|[.,])": r'\1="\2"',
    rf"({_OPTIONS}) (STEPS|-?[0-9][0-9.e+-]*)": r"\1=\2",
    rf"({_OPTIONS})": r"\1",
}
# The flags of a command that the message quotes, such as `dvc repro --force`, stay as they are.
_QUOTED_COMMAND = r"\b((?:offlens|dvc|git) [a-z]+ --[^,;:]*)"

_flags: ContextVar[bool] = ContextVar("flags", default=False)


@contextmanager
def naming_flags() -> Iterator[None]:
    """For the work of a command, whose user types flags."""
    before = _flags.set(True)
    try:
        yield
    finally:
        _flags.reset(before)


def spelled(message: str) -> str:
    """`--action-kind discrete` becomes `action_kind="discrete"`, unless a command is running."""
    if _flags.get():
        return message
    parts = re.split(_QUOTED_COMMAND, message)
    for flag, keyword in _SPELLINGS.items():
        parts[::2] = [_respelled(part, flag, keyword) for part in parts[::2]]
    return "".join(parts)


def _respelled(text: str, flag: str, keyword: str) -> str:
    def replacement(found: re.Match[str]) -> str:
        name, equals, value = found.expand(keyword).partition("=")
        return name.replace("-", "_") + equals + value

    return re.sub(rf"(?<!\S)--{flag}(?![\w-])", replacement, text)
