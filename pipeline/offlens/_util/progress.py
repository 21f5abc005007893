"""Progress and notes from a task, wherever it runs, on their way to the terminal."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

Message = int | str  # An amount of work done, or a note.

REPORT_SECONDS = 0.2

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def _show(message: Message) -> None:
    if isinstance(message, str):
        _console.print(message)


class _Reporter:
    def __init__(self) -> None:
        self.send: Callable[[Message], None] = _show
        self._unsent, self._sent_at = 0, 0.0

    def advance(self, amount: int, now: bool = False) -> None:
        self._unsent += amount
        if now or time.monotonic() > self._sent_at + REPORT_SECONDS:
            amount, self._unsent, self._sent_at = self._unsent, 0, time.monotonic()
            self.send(amount)

    def note(self, text: str) -> None:
        self.send(text)


reporter = _Reporter()
advance, note = reporter.advance, reporter.note


@contextmanager
def progress_bar(label: str, total: int, poll: Callable[[], Iterable[Message]]) -> Iterator[None]:
    """Whenever this process reports, `poll` gives what the others have reported."""
    columns = BarColumn(), TaskProgressColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        *columns,
        console=_console,
        refresh_per_second=2,
    )
    line = bar.add_task(label, total=total)

    def show(message: Message) -> None:
        if isinstance(message, str):
            _show(message)
        else:
            bar.advance(line, message)

    def receive(message: Message) -> None:
        show(message)
        for other in poll():
            show(other)

    reporter.send = receive
    try:
        with bar:
            yield
    finally:
        reporter.send = _show
