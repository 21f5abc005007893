"""The errors that reach users as one line, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

from offlens._util.keywords import spelled


class OfflensError(Exception):
    """Something that the user can put right. The message names the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(spelled(message))


class InputError(OfflensError, ValueError):
    """A file, option or parameter is wrong or ambiguous."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into a line that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise OfflensError(
            f"this needs the '{extra}' extra ({error.name} is missing): "
            f'run pip install ".[{extra}]" in the offlens checkout'
        ) from error
