"""One import of PyTorch for all the stages of a `dvc repro`, which takes a quarter of a short one.

The first stage leaves a copy of itself behind, which ends with DVC. A later stage hands that copy
its arguments and its terminal, and waits while a fork of the copy does the work.
"""

import atexit
import json
import os
import signal
import socket
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import NoReturn

import psutil

from offlens._util import workers

ON_RAY = "OFFLENS_ON_RAY"  # Ray ends a task by its processes, and a fork is not among them.

_PRELOAD = "offlens.training.population"
_STREAMS = [0, 1, 2]
_POLL_SECONDS, _CLEAN_UP_SECONDS = 0.2, 5
_IDLE_SECONDS = 60  # DVC may be a notebook that lives on, and a longer stage gains little.

_stands_in_for: int | None = None


def stage_caller() -> int | None:
    """The process that waits for this stage: DVC or a Ray worker. Shells may stand in between."""
    if _stands_in_for is None and "DVC_STAGE" in os.environ:
        for ancestor in psutil.Process().parents():
            try:
                if ancestor.environ().get("DVC_STAGE") != os.environ["DVC_STAGE"]:
                    return ancestor.pid
            except psutil.Error:
                return ancestor.pid
    return _stands_in_for


@contextmanager
def handed_over() -> Iterator[None]:
    """The block runs in the process that is to do the stage in `sys.argv`, which may be a fork."""
    status = 1

    def report(line: socket.socket) -> None:
        # Before Python takes itself apart, which DVC then need not wait for.
        with suppress(OSError):
            sys.stdout.flush()
            line.sendall(b"%d" % status)

    if line := _hand_over():
        atexit.register(report, line)
    try:
        yield
        status = 0
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        raise


def _hand_over() -> socket.socket | None:
    """In a fork, gives its line to the stage that waits for it."""
    by_dvc = "DVC_ROOT" in os.environ and ON_RAY not in os.environ
    if sys.platform != "linux" or not by_dvc or not (caller := stage_caller()):
        return None
    # Only stages that were started alike share a copy.
    variables = sorted(own for own in os.environ.items() if own[0] != "DVC_STAGE")
    setting = ascii([caller, sys.executable, Path.cwd(), variables])
    address = f"\0offlens-{sha256(setting.encode()).hexdigest()}"
    with socket.socket(socket.AF_UNIX) as line:
        if line.connect_ex(address) == 0:
            if _own_peer(line):
                _wait_for_fork(line, caller)
        elif workers.import_for_forking(_PRELOAD):
            try:
                line.bind(address)
            except OSError:  # Another stage was first.
                return None
            line.listen()
            if os.fork() == 0:
                return _serve(line, caller)
    return None


def _own_peer(line: socket.socket) -> int | None:
    """The process at the other end, if it is this user's. Any user can reach such an address."""
    credentials = line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    process, user, _ = struct.unpack("iII", credentials)
    return process if user == os.getuid() else None


def _wait_for_fork(line: socket.socket, caller: int) -> NoReturn:
    workers.exit_with(caller)
    socket.send_fds(line, [json.dumps([sys.argv, os.environ["DVC_STAGE"]]).encode()], _STREAMS)
    try:
        status = line.recv(16)
    except KeyboardInterrupt:  # The fork has it too.
        line.settimeout(_CLEAN_UP_SECONDS)
        with suppress(OSError):
            line.recv(16)
        raise
    if not status:  # The fork was killed, and DVC should see as much.
        signal.raise_signal(signal.SIGKILL)
    sys.exit(int(status))


def _serve(listener: socket.socket, caller: int) -> socket.socket:
    """Returns only in a fork, which then stands in for the stage that asked."""
    global _stands_in_for
    on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Nobody waits for a fork.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in _STREAMS:  # Or a reader of the first stage would wait for this process.
        os.dup2(nowhere, stream)
    listener.settimeout(_POLL_SECONDS)
    asked_at = time.monotonic()
    while workers.is_running(caller) and time.monotonic() < asked_at + _IDLE_SECONDS:
        with suppress(OSError, ValueError), listener.accept()[0] as line:
            if not (asker := _own_peer(line)):
                continue
            request, streams, _, _ = socket.recv_fds(line, 1 << 16, len(_STREAMS))
            asked_at = time.monotonic()
            arguments, stage = json.loads(request)
            if (fork := os.fork()) == 0:
                for given, stream in zip(streams, _STREAMS, strict=True):
                    os.dup2(given, stream)
            for given in streams:
                os.close(given)
            if fork == 0:
                signal.signal(signal.SIGINT, on_interrupt)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                sys.argv[:], os.environ["DVC_STAGE"], _stands_in_for = arguments, stage, asker
                return line.dup()
    os._exit(0)
