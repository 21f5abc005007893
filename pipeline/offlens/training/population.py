"""Training one algorithm on datasets, as a population split into cohorts."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, InstanceOf

from offlens._util import workers
from offlens._util.errors import InputError, OfflensError
from offlens._util.records import Record
from offlens._util.seeding import derive_seed
from offlens.algorithms import OwnCode, find_algorithm
from offlens.data.dataset import Dataset
from offlens.data.spaces import space_to_json
from offlens.envs.making import EnvSpec
from offlens.evaluation.fqe.log import can_estimate
from offlens.learning.algorithm import Algorithm, BaseOptions
from offlens.learning.architecture import Architecture
from offlens.learning.backend.devices import (
    COARSE,
    choose_device,
    describe_device,
    is_out_of_memory,
    tuned_torch,
)
from offlens.learning.batches import load_transitions
from offlens.learning.config import TrainingConfig
from offlens.learning.features import Encoding
from offlens.learning.learner import Learner
from offlens.policies.model import Card, Member, Model, SweepPoint
from offlens.policies.stack import Policies, concatenate
from offlens.training.checkpoints import Checkpoint, Scratch
from offlens.training.fqe_selection import MAX_CHECKPOINTS, FQESelector
from offlens.training.selection import Selector, checkpoints_at
from offlens.training.sweeps import MAX_MEMBERS

# A cohort on a CPU is sized so that one layer's activations stay within the core's own cache.
_CACHED_ACTIVATIONS = 230_000
# Below this many multiplications per layer, threads cost more than they save.
_THREADED_PRODUCT = 4_000_000
_UPDATES_PER_REPORT = 100


class Job(Record):
    algorithm: str
    settings: tuple[SweepPoint, ...]
    training: TrainingConfig
    encoding: Encoding
    discount: float
    env: EnvSpec | None
    own: InstanceOf[OwnCode] = Field(default=OwnCode(), exclude=True)


@dataclass(frozen=True)
class TrainingSet:
    name: str
    run: int
    run_seed: int
    data: Dataset | Path


@dataclass(frozen=True)
class Cohort:
    """Members that train side by side in one process. `first` is its place in the population."""

    first: int
    members: Sequence[tuple[Member, TrainingSet]]

    def split(self, parts: int) -> list["Cohort"]:
        runs = workers.split_evenly(range(len(self.members)), parts)
        return [Cohort(self.first + run[0], self.members[run[0] : run[-1] + 1]) for run in runs]


def train_population(
    job: Job, sources: Sequence[TrainingSet], label: str, scratch: Scratch | None = None
) -> Model:
    """A member per setting, dataset and seed."""
    training, device = job.training, choose_device()
    size = len(job.settings) * len(sources) * training.seeds
    if size > MAX_MEMBERS:
        raise InputError(f"{size:,} policies were asked for; the limit is {MAX_MEMBERS:,}")
    members = [
        (
            Member(
                dataset=source.name,
                run=source.run,
                seed=seed,
                setting=setting,
                stream=derive_seed(source.run_seed, seed),
            ),
            source,
        )
        for setting in job.settings
        for source in sources
        for seed in range(training.seeds)
    ]
    shares, threads = [Cohort(0, members)], 1
    if device.type == "cpu":
        shares = shares[0].split(workers.worker_count())
        if training.batch_size * max(training.hidden, default=1) ** 2 >= _THREADED_PRODUCT:
            threads = workers.worker_count() // len(shares)
    workers.note(f"{label}: training on {describe_device(device)}")
    work = partial(_train_share, job, device, threads, scratch)
    return _merge(workers.run_all(work, shares, label, size * training.updates))


def _merge(models: Sequence[Model]) -> Model:
    members = tuple(member for model in models for member in model.card.members)
    return Model(
        models[0].card.model_copy(update={"members": members}),
        concatenate([model.best for model in models]),
        concatenate([model.last for model in models]),
    )


def _train_share(
    job: Job, device: torch.device, threads: int, scratch: Scratch | None, share: Cohort
) -> Model:
    waiting = [share]
    if device.type == "cpu":
        activations = job.training.batch_size * max(job.training.hidden, default=1)
        waiting = share.split(-(-len(share.members) * activations // _CACHED_ACTIVATIONS))
    models, cohorts = [], len(waiting)
    with tuned_torch(threads):
        while waiting:
            cohort = waiting.pop(0)
            try:
                models.append(_train_cohort(job, device, scratch, cohort, cohorts))
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if len(cohort.members) == 1:
                    raise OfflensError(f"one learner does not fit in {device} memory") from error
                waiting[:0] = cohort.split(2)
                workers.note(f"{len(cohort.members)} members do not fit in memory; taking halves")
            if waiting:
                gc.collect()  # A recorded update refers to itself, and its data would linger.
    return _merge(models)


def _train_cohort(
    job: Job, device: torch.device, scratch: Scratch | None, cohort: Cohort, cohorts: int
) -> Model:
    training = job.training
    members = [member for member, _ in cohort.members]
    datasets = _datasets([source for _, source in cohort.members])
    learner, untrained = build_learner(job, device, members, datasets, cohorts)
    selector, moments = _selection(job, device, members, datasets)

    def policies() -> Policies:
        return replace(untrained, tensors=untrained.tensors | learner.weights())

    def state() -> dict[str, object]:
        return {"learner": learner.state(), "selector": selector and selector.state()}

    checkpoint = Checkpoint(scratch, f"members-{cohort.first}-{len(members)}")
    if saved := checkpoint.load():
        learner.restore(saved["learner"])
        if selector:
            selector.restore(saved["selector"])
        workers.note(f"going on from update {learner.updates:,}")
        workers.advance(len(members) * learner.updates)
    diverged = learner.diverged()
    stops = {*range(0, training.updates, _UPDATES_PER_REPORT), *moments, training.updates}
    with learner:
        for stop in sorted(stops):
            if (updates := stop - learner.updates) <= 0:
                continue
            learner.advance(updates)
            before, diverged = diverged, learner.diverged()
            for member, was, lost in zip(members, before, diverged, strict=True):
                if lost and not was:
                    workers.note(f"{job.algorithm} ({member}) diverged by update {stop:,}")
            if selector and stop in moments:
                selector.offer(policies(), diverged)
            checkpoint.save(state, now=stop == training.updates)
            workers.advance(len(members) * updates)

    last = policies()
    best, curves = selector.outcome(last) if selector else (last, [[] for _ in members])
    module: Any = job.own.module
    card = Card(
        algorithm=job.algorithm,
        own_algorithm=job.own.algorithm is not None,
        module=module and getattr(module, "__name__", type(module).__name__),
        encoding=job.encoding,
        action_space=space_to_json(last.space),
        observation_columns=datasets[0].origin.get("observation_columns"),
        env=job.env,
        discount=job.discount,
        training=training.model_copy(update={"activation": learner.config.activation}),
        precision=learner.transitions.observations.precision,
        hardware=describe_device(device),
        selected_by="environment" if job.env else "fitted_q" if selector else "last",
        checkpoints=tuple(moments),
        members=tuple(
            member.model_copy(update={"curve": tuple(curve), "diverged": lost})
            for member, curve, lost in zip(members, curves, diverged, strict=True)
        ),
    )
    return Model(card, best, last)


def _selection(
    job: Job, device: torch.device, members: Sequence[Member], datasets: Sequence[Dataset]
) -> tuple[Selector | FQESelector | None, list[int]]:
    """What picks each member's best checkpoint, and the updates at which it is offered one."""
    updates, count = job.training.updates, job.training.evaluations
    if job.env:
        seeds = [member.stream for member in members]
        selector = Selector(job.env, seeds, job.training.episodes, device.type != "cpu")
        return selector, checkpoints_at(updates, count)
    if count == 1 or not all(map(can_estimate, datasets)):
        return None, []
    moments = checkpoints_at(updates, min(count, MAX_CHECKPOINTS))
    return FQESelector(datasets, job.discount, job.training), moments


def _datasets(sources: Sequence[TrainingSet]) -> list[Dataset]:
    distinct = dict.fromkeys(source.data for source in sources)
    loaded = {data: _read(data) if isinstance(data, Path) else data for data in distinct}
    return [loaded[source.data] for source in sources]


def _read(path: Path) -> Dataset:
    from offlens.formats.native.parquet import read_dataset  # Arrays need no polars.

    return read_dataset(path)


def build_learner(
    job: Job,
    device: torch.device,
    members: Sequence[Member],
    datasets: Sequence[Dataset],
    cohorts: int = 1,
) -> tuple[Learner, Policies]:
    """The learner, and its policies with their input scaling but no weights yet."""
    space = datasets[0].action_space
    config = job.training.for_inputs(job.encoding.feature_type(datasets[0].observations) in COARSE)
    algorithm = find_algorithm(job.own.algorithm or job.algorithm, space)
    options = [algorithm.options.model_validate(member.setting.options) for member in members]
    architecture = Architecture(algorithm, config, job.encoding, space, job.own.module)
    if config.precision == "auto" and not architecture.is_built_in(options[0]):
        config = config.model_copy(update={"precision": "tf32"})
    shift, scale = job.encoding.fit_each([dataset.observations for dataset in datasets])
    transitions = load_transitions(
        datasets,
        _eligible_steps(job.algorithm, algorithm, datasets, options),
        job.encoding,
        (shift, scale),
        discount=job.discount,
        config=config,
        huber=getattr(options[0], "td_loss", None) == "huber",
        device=device,
    )
    seeds = [member.stream for member in members]
    learner = Learner(architecture, options, seeds, transitions, config.updates, cohorts)
    return learner, Policies(architecture, options, {"shift": shift, "scale": scale})


def _eligible_steps(
    key: str, algorithm: Algorithm, datasets: Sequence[Dataset], options: Sequence[BaseOptions]
) -> list[NDArray[np.bool_]]:
    """A mask per member. Equal ones are one array, so that memory does not grow with members."""
    masks, distinct = [], dict[bytes, NDArray[np.bool_]]()
    for dataset, own in zip(datasets, options, strict=True):
        if algorithm.needs_rewards and dataset.rewards is None:
            raise InputError(f"{dataset.name} has no rewards, which {key} needs; bc does not")
        if not (mask := algorithm.steps(dataset, own)).any():
            raise InputError(f"{dataset.name} has no step that {key} can learn from")
        masks.append(distinct.setdefault(sha256(mask.tobytes()).digest(), mask))
    return masks
