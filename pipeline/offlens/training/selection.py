"""Keeping each member's best checkpoint, by playing it in its environment."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from statistics import fmean
from typing import Any

import torch

from offlens._util import workers
from offlens._util.seeding import Purpose
from offlens.envs.making import EnvSpec
from offlens.evaluation.rollouts import play
from offlens.policies.model import best_index
from offlens.policies.stack import Policies


def checkpoints_at(total: int, count: int) -> list[int]:
    """`count` evenly spaced moments that end with `total`."""
    return sorted({-(-total * number // count) for number in range(1, count + 1)})


class Selector:
    """Scores each checkpoint on the same episodes. Of equal checkpoints the later one wins.

    With `overlap`, workers play while the caller goes on training.
    """

    def __init__(self, env: EnvSpec, seeds: Sequence[int], episodes: int, overlap: bool) -> None:
        self._env, self._seeds, self._episodes = env, seeds, episodes
        self._run = workers.run_elsewhere if overlap else workers.run_here
        self._backlog = workers.worker_count() if overlap else 0
        self._waiting: deque[tuple[Policies, Future[list[list[float]]]]] = deque()
        self._curves: list[list[float | None]] = [[] for _ in seeds]
        self._best: dict[str, torch.Tensor] = {}

    def offer(self, policies: Policies, diverged: Sequence[bool]) -> None:
        episodes = [0 if lost else self._episodes for lost in diverged]
        arguments = policies, self._env, self._seeds, Purpose.SELECTION, episodes
        self._waiting.append((policies, self._run(play, *arguments)))
        self._settle(self._backlog)

    def _settle(self, backlog: int) -> None:
        while len(self._waiting) > backlog:
            policies, future = self._waiting.popleft()
            if not self._best:
                self._best = {name: tensor.clone() for name, tensor in policies.tensors.items()}
            for member, returns in enumerate(future.result()):
                curve = self._curves[member]
                curve.append(fmean(returns) if returns else None)
                if best_index(curve) == len(curve) - 1:
                    for name, tensor in policies.tensors.items():
                        self._best[name][member] = tensor[member]

    def outcome(self, last: Policies) -> tuple[Policies, list[list[float | None]]]:
        """The best policies, and a curve of scores per member."""
        self._settle(0)
        return replace(last, tensors=self._best), self._curves

    def state(self) -> dict[str, Any]:
        self._settle(0)
        return {"curves": self._curves, "best": self._best}

    def restore(self, state: dict[str, Any]) -> None:
        self._curves, self._best = state["curves"], state["best"]
