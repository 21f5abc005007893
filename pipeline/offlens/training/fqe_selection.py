"""Keeping each member's best checkpoint where there is no environment to play in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from offlens._util import workers
from offlens.data.dataset import Dataset
from offlens.evaluation.fqe.estimator import FQE, UPDATES
from offlens.learning.backend.devices import tuned_torch
from offlens.policies.model import best_index
from offlens.policies.stack import Policies, concatenate

MAX_CHECKPOINTS = 10


class FQESelector:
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
                (member, index)
                for member, own in enumerate(self._datasets)
                for index, offer in enumerate(self._offers)
                if own is dataset and not offer["diverged"][member]
            ]
            workers.note(f"judging {len(sound)} checkpoints by fitted Q evaluation")
            with tuned_torch(threads=1):
                fqe = FQE(dataset, last.encoding, self._discount, self._updates)
                found = fqe.estimate([stacks[index].select([member]) for member, index in sound])
            for (member, index), estimate in zip(sound, found, strict=True):
                curves[member][index] = estimate.value
        best = [stacks[best_index(curve)].select([member]) for member, curve in enumerate(curves)]
        return concatenate(best), curves

    def state(self) -> dict[str, Any]:
        return {"offers": self._offers}

    def restore(self, state: dict[str, Any]) -> None:
        self._offers = state["offers"]
