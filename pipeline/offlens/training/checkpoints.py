"""Saving work in progress often enough that little is lost."""

import io
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch

from offlens._util import workers
from offlens._util.errors import InputError
from offlens._util.files import atomic

_DIGEST_BYTES = sha256().digest_size


def _interval() -> float:
    text = os.environ.get("OFFLENS_CHECKPOINT_SECONDS", "60")
    if not text.replace(".", "", 1).isdecimal():
        raise InputError(f"OFFLENS_CHECKPOINT_SECONDS is a number of seconds, not {text!r}")
    return float(text)


@dataclass(frozen=True)
class Scratch:
    """A folder for checkpoints, whose name stands for the parameters, data and code."""

    folder: Path
    resume: bool = True


class Checkpoint:
    """One file in a scratch folder. With no folder, nothing is kept."""

    def __init__(self, scratch: Scratch | None, name: str) -> None:
        self._path = scratch.folder / f"{name}.checkpoint" if scratch else None
        self._resume = scratch is not None and scratch.resume
        self._seconds = _interval()
        self._saved_at = time.monotonic()

    def load(self) -> Any:
        if self._path is None or not self._resume or not self._path.exists():
            return None
        sealed = self._path.read_bytes()
        digest, content = sealed[:_DIGEST_BYTES], sealed[_DIGEST_BYTES:]
        if sha256(content).digest() != digest:
            workers.note(f"{self._path} is damaged, so that work starts again")
            return None
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)

    def save(self, state: Callable[[], Any], now: bool = False) -> None:
        if self._path is None or not (now or time.monotonic() > self._saved_at + self._seconds):
            return
        content = io.BytesIO()
        torch.save(state(), content)
        with atomic(self._path) as draft, draft.open("wb") as file:
            file.write(sha256(content.getbuffer()).digest())
            file.write(content.getbuffer())
        self._saved_at = time.monotonic()
