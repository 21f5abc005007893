"""How the verbs speak while a command runs."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from offlens._util.keywords import naming_flags
from offlens._util.text import printable


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


@contextmanager
def in_terminal() -> Iterator[None]:
    """Messages name flags, and the log goes to stderr."""
    log, printer = logging.getLogger("offlens"), _Printer()
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(printer)
    try:
        with naming_flags():
            yield
    finally:
        log.removeHandler(printer)
        log.setLevel(level)
