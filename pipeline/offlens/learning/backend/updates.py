"""The fastest form of an update that does what the plain one does."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from offlens._util import workers
from offlens.learning.backend.compiling import compiled
from offlens.learning.backend.devices import is_out_of_memory, rounds_products
from offlens.learning.backend.graphs import captured
from offlens.learning.backend.recording import record
from offlens.learning.backend.replaying import replayed

Run = Callable[[], object]

_FEW_UPDATES = 10  # Recording and checking an update cost about as much as so many.


@dataclass(frozen=True)
class Update:
    """One update of a learner, whose tensors change only in place."""

    gradients: Callable[[], Any]
    step: Callable[[Any, bool], None]  # Takes the gradients, and whether to be pointwise.
    state: list[list[Tensor]]  # All that it changes, in groups of like tensors.
    seek: Callable[[int], None]  # Moves on to the batch of that many updates later.

    def __call__(self, pointwise: bool = False) -> None:
        self.step(self.gradients(), pointwise)

    @contextmanager
    def trial(self, later: int = 0) -> Iterator[None]:
        """Whatever runs inside is undone."""
        tensors = [own.detach() for group in self.state for own in group]
        before = [own.clone() for own in tensors]
        self.seek(later)
        try:
            yield
        finally:
            self.seek(0)
            for own, saved in zip(tensors, before, strict=True):
                own.copy_(saved)

    def outcome(self, run: Run) -> list[Tensor]:
        """Each group's values after a trial on the next batch."""
        with self.trial(later=1):
            run()
            return [torch.cat([own.detach().flatten() for own in group]) for group in self.state]


def accelerate(update: Update, kernels: str, planned_updates: int, resources: ExitStack) -> Run:
    """Each faster form is held to the plain update, on a batch that it was not made from.

    Errors of the plain update are the caller's. The rest cost a line, and the next form is tried.
    """
    if kernels == "torch" and planned_updates <= _FEW_UPDATES:
        return update
    before, expected = update.outcome(lambda: None), update.outcome(update)
    on_gpu = before[0].is_cuda
    for consequence, make in _forms(update, kernels, on_gpu):
        try:
            with ExitStack() as attempt:
                with update.trial():
                    run = captured(make(), attempt) if on_gpu else make()
                _require_alike(before, expected, update.outcome(run))
                resources.push(attempt.pop_all())
            return run
        except Exception as error:
            if is_out_of_memory(error):
                raise
            _say_once(consequence, str(error).strip().partition("\n")[0] or repr(error))
    return update


def _forms(update: Update, kernels: str, on_gpu: bool) -> Iterator[tuple[str, Callable[[], Run]]]:
    """Fastest first, each with what it means if it fails."""

    def recorded() -> Run:
        if on_gpu:
            return record(update, {}).as_function()
        gradients = replayed(update.gradients)
        return lambda: update.step(gradients(), False)

    if kernels != "torch":
        pointwise = partial(update, pointwise=True)
        yield "uncompiled", partial(compiled, pointwise, templates=kernels == "triton")
    yield "unrecorded", recorded


def _require_alike(before: list[Tensor], expected: list[Tensor], found: list[Tensor]) -> None:
    # Adam's first step is a gradient's sign, which coarse rounding flips for a few weights.
    coarse = rounds_products(before[0].device) or any(own.dtype == torch.bfloat16 for own in before)
    tolerance = 0.5 if coarse else 0.02
    for start, plain, fast in zip(before, expected, found, strict=True):
        sound = plain.isfinite()  # A member that has diverged is not compared.
        change, error, size = (
            float(own.double().where(sound, 0).norm())
            for own in (plain - start, fast - plain, plain)
        )
        rounding = torch.finfo(plain.dtype).eps * size if plain.is_floating_point() else 0
        if not error <= tolerance * change + rounding:
            raise ArithmeticError("the faster update does not match the plain one")


@cache
def _say_once(consequence: str, reason: str) -> None:
    workers.note(f"training runs {consequence}, and so slower: {reason}")
