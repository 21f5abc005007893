"""Keeping each member's best checkpoint where there is no environment to play in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from offlens._util import workers
from offlens.data.dataset import Dataset
from offlens.evaluation.fqe.estimator import FQE, UPDATES
from offlens.evaluation.fqe.log import MAX_STEPS
from offlens.learning.backend.devices import tuned_torch
from offlens.learning.config import TrainingConfig
from offlens.policies.model import best_index
from offlens.policies.stack import Policies, concatenate

MAX_CHECKPOINTS = 10
# Judging by a step for every so many that training drew keeps its cost a small share of that.
_DRAWS_PER_STEP = 32
_MIN_STEPS = 20_000


class FQESelector:
    """Does a `Selector`'s job. Checkpoints wait to the end, to be judged as one population.

    `datasets` has an entry per member. No critic takes more updates than the policies did.
    """

    def __init__(
        self, datasets: Sequence[Dataset], discount: float, config: TrainingConfig
    ) -> None:
        self._datasets, self._discount = datasets, discount
        self._updates = min(config.updates, UPDATES)
        drawn = config.updates * config.batch_size
        self._steps = min(max(drawn // _DRAWS_PER_STEP, _MIN_STEPS), MAX_STEPS)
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
                fqe = FQE(
                    dataset, last.encoding, self._discount, self._updates, self._steps, refit=False
                )
                found = fqe.estimate([stacks[index].select([member]) for member, index in sound])
            for (member, index), estimate in zip(sound, found, strict=True):
                curves[member][index] = estimate.value
        best = [stacks[best_index(curve)].select([member]) for member, curve in enumerate(curves)]
        return concatenate(best), curves

    def state(self) -> dict[str, Any]:
        return {"offers": self._offers}

    def restore(self, state: dict[str, Any]) -> None:
        self._offers = state["offers"]
