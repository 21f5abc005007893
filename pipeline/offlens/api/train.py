"""Training on one dataset and using the result, for Python and the command line alike."""

from contextlib import ExitStack
from dataclasses import fields
from itertools import chain
from pathlib import Path
from typing import Any

from torch import nn

from offlens._util.claims import claimed
from offlens._util.errors import InputError
from offlens._util.records import parse, unknown
from offlens._util.seeding import derive_seed
from offlens.algorithms import OwnCode, find_algorithm, options_of
from offlens.api.data import as_dataset
from offlens.envs.catalogue import named_environment
from offlens.formats.load import Data, source_files
from offlens.formats.options import ReadOptions
from offlens.learning.algorithm import Algorithm
from offlens.learning.config import TrainingConfig
from offlens.learning.modules import Factory
from offlens.policies.model import CARD, WEIGHTS, write_model
from offlens.policies.policy import PathLike, Policy, best_policy
from offlens.training.jobs import dataset_job
from offlens.training.population import TrainingSet, train_population
from offlens.training.resuming import checkpoints_beside
from offlens.training.sweeps import sweep


def train(
    data: Data,
    algorithm: str | Algorithm,
    *,
    env: str | None = None,
    out: PathLike | None = None,
    force: bool = False,
    resume: bool = False,
    discount: float | None = None,
    seed: int = 0,
    module: Factory | None = None,
    options: dict[str, Any] | None = None,
    **keywords: Any,
) -> Policy:
    """Train a population on one dataset, store it in `out`, and return its best policy.

    `options` are the algorithm's, as in params.yaml; a list of values is a sweep. A further keyword
    is one of those, a reading option, or a key of the `train` section, such as seeds or hidden.
    `module(inputs, outputs)` makes an nn.Module, which takes the place of the built-in network.
    `resume` goes on from the checkpoints of the same call, if that was interrupted.
    """
    if resume and out is None:
        raise InputError("resume needs out, beside which the checkpoints lie")
    if isinstance(module, nn.Module) or not (module is None or callable(module)):
        raise InputError("module takes a class or function, called as module(inputs, outputs)")
    key = algorithm.name if isinstance(algorithm, Algorithm) else algorithm
    own = OwnCode(algorithm if isinstance(algorithm, Algorithm) else None, module)
    training, reading, named = _sorted_keywords(keywords, algorithm)
    if twice := sorted(named.keys() & (options or {}).keys()):
        raise InputError(f"{twice[0]} is given both as a keyword and in options")
    settings, config = sweep(algorithm, named | (options or {})), parse(TrainingConfig, training)
    entry = None if env is None else named_environment(env)
    with ExitStack() as stack:
        if out is not None:
            out = Path(out)
            stack.enter_context(claimed(out, force, source_files(data), (CARD, WEIGHTS)))
        dataset = as_dataset(data, ReadOptions.from_json(reading))
        job, dataset = dataset_job(dataset, entry, config, discount, key, settings, own)
        find_algorithm(algorithm, dataset.action_space)
        scratch = None
        if out is not None:
            scratch = stack.enter_context(checkpoints_beside(out, job, dataset, seed, resume))
        source = TrainingSet(dataset.name, 0, derive_seed(seed), dataset)
        model = train_population(job, [source], key, scratch)
        if out is not None and not all(member.diverged for member in model.card.members):
            write_model(model, out)
    return best_policy(model, model.best, range(len(model.card.members)))


def _sorted_keywords(keywords: dict[str, Any], algorithm: str | Algorithm) -> list[dict[str, Any]]:
    """Those of training, of reading and of the algorithm. A name goes to the first that has it."""
    reading = [option.name for option in fields(ReadOptions)]
    groups = [list(TrainingConfig.model_fields), reading, list(options_of(algorithm).model_fields)]
    left = dict(keywords)
    found = [{name: left.pop(name) for name in group if name in left} for group in groups]
    for name in left:
        raise InputError(f"{name}: {unknown('parameter', name, list(chain(*groups)))}")
    return found
