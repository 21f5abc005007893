"""Work spread over the cores, a process each, with one progress bar.

The calling process takes a share itself, so a single task needs no other process. Tasks are
dealt in a fixed order: results never depend on which process was quicker.
"""

import ctypes
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module, invalidate_caches
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import loky
import psutil
from loky.backend.reduction import dumps

from offlens._util import progress
from offlens._util.errors import InputError, OfflensError
from offlens._util.progress import advance as advance
from offlens._util.progress import note as note
from offlens._util.startup import importing

Task = TypeVar("Task")
Result = TypeVar("Result")

# For types that need more than their own state in a worker. Each is like a __reduce__.
reducers: dict[type, Callable[[Any], Any]] = {}

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
# Not polars, whose import starts threads.
_IMPORTED_BEFORE_FORK = ("torch", "gymnasium", "pydantic.main")


def worker_count() -> int:
    text = os.environ.get("OFFLENS_WORKERS", str(loky.cpu_count()))
    if not text.isdecimal() or int(text) == 0:
        raise InputError(f"OFFLENS_WORKERS is a positive whole number, not {text!r}")
    return int(text)


class _Pool:
    def __init__(self, size: int, preload: str, forked: bool = False) -> None:
        context = multiprocessing.get_context("fork") if forked else loky.backend.get_context()
        self.size = size
        self.messages = context.SimpleQueue()
        self.executor = loky.ProcessPoolExecutor(
            size,
            context=context,
            initializer=_start_worker,
            initargs=(self.messages, os.getpid(), preload, forked),
            env=_ONE_THREAD,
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


def _start_worker(messages: Any, parent_id: int, preload: str, forked: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C for everyone.
    exit_with(parent_id)
    # loky would take a loaded dataset for a leak, and restart the process after each task.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = float("inf")
    progress.reporter.send = messages.put
    if forked:
        os.environ.update(_ONE_THREAD)
        torch = import_module("torch")
        torch.set_num_threads(1)
        # Or a user's code that draws from these would get the same numbers in every worker.
        torch.default_generator.seed()
        import_module("numpy.random").seed()
    with importing():
        import_module(preload)


def is_running(process_id: int) -> bool:
    try:
        return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def exit_with(process_id: int) -> None:
    """End this process once that one is gone, however it went."""

    def watch() -> None:
        while is_running(process_id):
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@cache
def _forkable_blas() -> ctypes.CDLL | None:
    """The OpenBLAS of NumPy's wheels, which ends its threads before a fork."""
    if sys.platform != "linux" or "numpy" in sys.modules:
        return None
    blas = ctypes.CDLL(import_module("numpy._core._multiarray_umath").__file__)
    return blas if hasattr(blas, "scipy_openblas_set_num_threads64_") else None


def import_for_forking(*modules: str) -> ctypes.CDLL | None:
    """Import PyTorch and these as a command starts. Gives NumPy's BLAS if a fork is then safe.

    A fork copies no thread but its own, so another's locks would stay held for good. And only
    Linux's system libraries allow one at all.
    """
    with importing():
        if (blas := _forkable_blas()) is None:
            return None
        for name in (*_IMPORTED_BEFORE_FORK, *modules):
            import_module(name)
    alone = psutil.Process().num_threads() <= blas.scipy_openblas_get_num_threads64_()
    return blas if alone else None


def fork_workers(preload: str = __name__) -> None:
    """Import PyTorch once for all processes, where that is safe."""
    global _pool
    size = worker_count() - 1
    if size and not _pool and (blas := import_for_forking()):
        threads = blas.scipy_openblas_get_num_threads64_()
        blas.scipy_openblas_set_num_threads64_(1)  # For the workers to inherit.
        _pool = _Pool(size, preload, forked=True)
        blas.scipy_openblas_set_num_threads64_(threads)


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
    if not pool:
        return run_here(function, *arguments)
    call = bytes(dumps(partial(function, *arguments), reducers))
    return pool.executor.submit(_run_as_caller, Path.cwd(), list(sys.path), call)


def _run_as_caller(folder: Path, import_path: list[str], call: bytes) -> Any:
    """The caller may have changed both since the pool began, and unpickling imports by them."""
    os.chdir(folder)
    sys.path[:] = import_path
    invalidate_caches()
    return pickle.loads(call)()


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
        while wait(futures, progress.REPORT_SECONDS).not_done:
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

    def poll() -> Iterator[progress.Message]:
        while _pool and not _pool.messages.empty():
            yield _pool.messages.get()
        for future in futures:
            if future.done():
                future.result()

    try:
        with progress.progress_bar(label, total, poll):
            yield
    except BaseException as error:
        stop_workers()
        if isinstance(error, BrokenExecutor):
            raise OfflensError(f"{label}: a worker process died; was memory short?") from error
        raise
