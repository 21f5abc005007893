"""Keeping each member's best checkpoint where there is no environment to play in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from offlens import workers
from offlens.agents.fitted_q.judge import UPDATES, Judge
from offlens.agents.policies import Policies, concatenate
from offlens.agents.scoring import best_place
from offlens.datasets.dataset import Dataset
from offlens.learning.devices import tuned_torch

MAX_CHECKPOINTS = 10


class FittedQSelector:
    """Does a `Selector`'s job. Checkpoints wait to the end, to be judged as one population.

    `datasets` has an entry per member. No critic takes more updates than the policies did.
    """

    def __init__(self, datasets: Sequence[Dataset], discount: float, updates: int) -> None:
        self._datasets, self._discount, self._updates = datasets, discount, min(updates, UPDATES)
        self._offers: list[dict[str, Any]] = []

    def offer(self, policies: Policies, diverged: Sequence[bool]) -> None:
        self._offers.append({"tensors": policies.tensors, "diverged": list(diverged)})

    def outcome(self, last: Policies) -> tuple[Policies, list[list[float | None]]]:
        stacks = [replace(last, tensors=offer["tensors"]) for offer in self._offers]
        curves: list[list[float | None]] = [[None] * len(stacks) for _ in self._datasets]
        for dataset in dict.fromkeys(self._datasets):
            sound = [
                (member, place)
                for member, own in enumerate(self._datasets)
                for place, offer in enumerate(self._offers)
                if own is dataset and not offer["diverged"][member]
            ]
            workers.note(f"judging {len(sound)} checkpoints by fitted Q evaluation")
            with tuned_torch(threads=1):
                judge = Judge(dataset, last.encoding, self._discount, self._updates)
                found = judge.estimate([stacks[place].select([member]) for member, place in sound])
            for (member, place), estimate in zip(sound, found, strict=True):
                curves[member][place] = estimate.value
        best = [stacks[best_place(curve)].select([member]) for member, curve in enumerate(curves)]
        return concatenate(best), curves

    def state(self) -> dict[str, Any]:
        return {"offers": self._offers}

    def restore(self, state: dict[str, Any]) -> None:
        self._offers = state["offers"]
