"""Work spread over the cores, a process each, with one progress bar.

The calling process takes a share itself, so a single task needs no other process. Tasks are
dealt in a fixed order: results never depend on which process was quicker.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import contextmanager
from importlib import import_module
from itertools import pairwise
from typing import Any, TypeVar

import loky
import psutil
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from offlens._util.errors import InputError, OfflensError

Task = TypeVar("Task")
Result = TypeVar("Result")

_REPORT_SECONDS = 0.2

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def worker_count() -> int:
    text = os.environ.get("OFFLENS_WORKERS", str(loky.cpu_count()))
    if not text.isdecimal() or int(text) == 0:
        raise InputError(f"OFFLENS_WORKERS is a positive whole number, not {text!r}")
    return int(text)


class _Reporter:
    """Carries progress and notes from a task, wherever it runs, to the terminal."""

    def __init__(self) -> None:
        self.send: Callable[[int | str], None] = self.show
        self._unsent, self._sent_at = 0, 0.0

    @staticmethod
    def show(message: int | str) -> None:
        if isinstance(message, str):
            _console.print(message)

    def advance(self, amount: int, now: bool = False) -> None:
        self._unsent += amount
        if now or time.monotonic() > self._sent_at + _REPORT_SECONDS:
            amount, self._unsent, self._sent_at = self._unsent, 0, time.monotonic()
            self.send(amount)

    def note(self, text: str) -> None:
        self.send(text)


_reporter = _Reporter()
advance, note = _reporter.advance, _reporter.note


class _Pool:
    def __init__(self, size: int, preload: str) -> None:
        self.size = size
        self.messages = loky.backend.get_context().SimpleQueue()
        self.executor = loky.ProcessPoolExecutor(
            size,
            initializer=_start_worker,
            initargs=(self.messages, os.getpid(), preload),
            env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"},
        )
        with _interrupts_held():
            self.executor.submit(int)  # The first submission starts the processes.


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A process inherits this, so Ctrl-C cannot hit it before it has learned to ignore that."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


_pool: _Pool | None = None


def _start_worker(messages: Any, parent_id: int, preload: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C for everyone.
    exit_with(parent_id)
    # loky would take a loaded dataset for a leak, and restart the process after each task.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = float("inf")
    _reporter.send = messages.put
    import_module(preload)


def exit_with(process_id: int) -> None:
    """End this process once that one is gone, however it went."""

    def watch() -> None:
        try:
            process = psutil.Process(process_id)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        except psutil.NoSuchProcess:
            pass
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def start_workers(preload: str = __name__) -> _Pool | None:
    """Call this early, so that the workers import `preload` while this process does the same."""
    global _pool
    size = worker_count() - 1
    if _pool and _pool.size != size:
        stop_workers()
    if size and not _pool:
        _pool = _Pool(size, preload)
    return _pool


def stop_workers() -> None:
    global _pool
    if _pool:
        _pool.executor.shutdown(kill_workers=True)
        _pool = None


def run_here(function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    future: Future[Result] = Future()
    future.set_result(function(*arguments))
    return future


def run_elsewhere(function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    pool = start_workers()
    return pool.executor.submit(function, *arguments) if pool else run_here(function, *arguments)


def split_evenly(items: Sequence[Task], parts: int) -> list[Sequence[Task]]:
    """At most `parts` runs of neighbours, whose lengths differ by one at most."""
    parts = min(parts, len(items))
    bounds = [-(-len(items) * part // parts) for part in range(parts + 1)] if items else []
    return [items[start:stop] for start, stop in pairwise(bounds)]


def run_all(
    function: Callable[[Task], Result], tasks: Sequence[Task], label: str, total: int
) -> list[Result]:
    """`function` calls `advance` with amounts that add up to `total` over all tasks."""
    shares = max(min(worker_count(), len(tasks)), 1)
    results: list[Any] = [None] * len(tasks)
    futures: list[Future[list[Result]]] = []
    with _watching(futures, label, total):
        for share in range(1, shares):
            futures.append(run_elsewhere(_run_share, function, tasks[share::shares]))
        results[::shares] = _run_share(function, tasks[::shares])
        while wait(futures, _REPORT_SECONDS).not_done:
            advance(0, now=True)
        advance(0, now=True)
        for share, future in enumerate(futures, 1):
            results[share::shares] = future.result()
    return results


def _run_share(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    results = [function(task) for task in tasks]
    advance(0, now=True)
    return results


@contextmanager
def _watching(futures: list[Future[Any]], label: str, total: int) -> Iterator[None]:
    """Show progress, and stop everything as soon as any share fails."""
    columns = BarColumn(), TaskProgressColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        *columns,
        console=_console,
        refresh_per_second=2,
    )
    line = bar.add_task(label, total=total)

    def receive(message: int | str) -> None:
        messages = [message]
        while _pool and not _pool.messages.empty():
            messages.append(_pool.messages.get())
        for each in messages:
            if isinstance(each, str):
                _reporter.show(each)
            else:
                bar.advance(line, each)
        for future in futures:
            if future.done():
                future.result()

    _reporter.send = receive
    try:
        with bar:
            yield
    except BaseException as error:
        stop_workers()
        if isinstance(error, BrokenExecutor):
            raise OfflensError(f"{label}: a worker process died; was memory short?") from error
        raise
    finally:
        _reporter.send = _reporter.show
