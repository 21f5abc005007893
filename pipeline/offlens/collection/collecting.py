"""The five datasets of each run, and whether its online agent learned anything."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import fmean, variance
from typing import Any

import torch

from offlens._util import workers
from offlens._util.layout import dataset_path
from offlens._util.seeding import Purpose, first_episode_seed
from offlens.collection.config import Collection
from offlens.collection.online import evaluation_steps, learn_online
from offlens.collection.schemes import Scheme
from offlens.data.spaces import ActionSpace
from offlens.envs.recording import Recording, join
from offlens.envs.rollouts import Behaviour, episode_returns, record, uniform_behaviour, with_noise
from offlens.evaluation.rollouts import behaviour_of, play
from offlens.formats.native.parquet import write_dataset
from offlens.learning.backend.devices import choose_device, describe_device, tuned_torch
from offlens.policies.stack import Policies, concatenate
from offlens.training.checkpoints import Scratch

REQUIRED_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class _Run:
    plan: Collection
    number: int
    folder: Path
    best: Policies
    last: Policies
    curve: list[float | None]

    @property
    def seed(self) -> int:
        return self.plan.run_seeds[self.number]

    @property
    def space(self) -> ActionSpace:
        return self.last.space

    def path(self, scheme: Scheme) -> Path:
        return dataset_path(self.folder, self.number, scheme)

    def record(self, behaviour: Behaviour, purpose: Purpose) -> Recording:
        first_seed = first_episode_seed(self.seed, purpose)
        return record(self.plan.env, behaviour, first_seed, self.plan.steps, workers.advance)

    def write(self, scheme: Scheme, *parts: Recording) -> None:
        env = self.plan.env
        libraries = ["offlens", "gymnasium", "numpy", "torch"]
        libraries += ["minigrid"] * env.is_grid_world + ["minatar"] * env.id.startswith("MinAtar/")
        origin = {
            "env_id": env.id,
            "env": env.model_dump(),
            "scheme": scheme.value,
            "run": self.number,
            "seed": self.seed,
            "versions": {name: version(name) for name in libraries},
        }
        write_dataset(join(parts, self.space, origin), self.path(scheme))


def collect(plan: Collection, folder: Path, scratch: Scratch | None = None) -> list[dict[str, Any]]:
    """Write the datasets that `folder` does not hold yet, and describe each run's agent."""
    device, numbers = choose_device(), range(len(plan.run_seeds))
    shares = workers.split_evenly(numbers, workers.worker_count() if device.type == "cpu" else 1)
    workers.note(f"{plan.name}: training online agents on {describe_device(device)}")
    steps = len(numbers) * plan.steps
    learn = partial(_learn, plan, folder, device, scratch)
    learned = workers.run_all(learn, shares, f"{plan.name}: online agents", steps)
    runs = [run for share in learned for run in share]
    # Like tasks stand together, so that dealing them out in turn balances the workers.
    tasks = [
        partial(task, run) for task in (_record_pure, _record_noisy, _check_agent) for run in runs
    ]
    return workers.run_all(_call, tasks, f"{plan.name}: datasets", 3 * steps)[-len(runs) :]


def _call(task: partial[Any]) -> Any:
    with tuned_torch(threads=1):
        return task()


def _learn(
    plan: Collection,
    folder: Path,
    device: torch.device,
    scratch: Scratch | None,
    numbers: Sequence[int],
) -> list[_Run]:
    with tuned_torch(threads=1):
        learned = learn_online(plan, numbers, device, scratch)
    runs = []
    for index, number in enumerate(numbers):
        best, last = learned.best.select([index]), learned.last.select([index])
        runs.append(_Run(plan, number, folder, best, last, learned.curves[index]))
        runs[-1].write(Scheme.REPLAY, learned.recordings[index])
    return runs


def _record_pure(run: _Run) -> None:
    """The random and expert datasets, and their mixture."""
    steps = run.plan.steps
    if run.path(Scheme.MIXED).exists():
        return workers.advance(2 * steps)
    random = run.record(uniform_behaviour(run.space), Purpose.RANDOM)
    expert = run.record(behaviour_of(run.last), Purpose.EXPERT)
    run.write(Scheme.RANDOM, random)
    run.write(Scheme.EXPERT, expert)
    expert_steps = round(run.plan.schemes.expert_share * steps)
    return run.write(Scheme.MIXED, random.first(steps - expert_steps), expert.first(expert_steps))


def _record_noisy(run: _Run) -> None:
    if run.path(Scheme.NOISY).exists():
        return workers.advance(run.plan.steps)
    behaviour = with_noise(behaviour_of(run.last), run.space, run.plan.schemes.noise)
    return run.write(Scheme.NOISY, run.record(behaviour, Purpose.NOISY))


def _check_agent(run: _Run) -> dict[str, Any]:
    """The best evaluation is a maximum of noisy means, so it is no proof of learning."""
    env, episodes = run.plan.env, run.plan.schemes.check_episodes
    both = concatenate([run.best, run.last])
    best, last = play(both, env, [run.seed] * 2, Purpose.FRESH, [episodes] * 2)
    first = first_episode_seed(run.seed, Purpose.FRESH)
    [random] = episode_returns(env, uniform_behaviour(run.space), [range(first, first + episodes)])
    fresh = {"random": random, "best": best, "last": last}
    return {
        "run": run.number,
        "learned": beats(best, random),
        "max_return": max((score for score in run.curve if score is not None), default=None),
        "fresh": {
            name: {
                "mean": fmean(returns),
                "standard_error": math.sqrt(variance(returns) / episodes),
            }
            for name, returns in fresh.items()
        },
        "curve": {"steps": evaluation_steps(run.plan), "returns": run.curve},
    }


def beats(returns: Sequence[float], baseline: Sequence[float]) -> bool:
    error = math.sqrt(variance(returns) / len(returns) + variance(baseline) / len(baseline))
    return fmean(returns) - fmean(baseline) > REQUIRED_STANDARD_ERRORS * error
