"""Training on one dataset and using the result, for Python and the command line alike."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from offlens._util.claims import claimed
from offlens._util.errors import InputError
from offlens._util.records import parse
from offlens._util.seeding import derive_seed
from offlens.algorithms import find_algorithm
from offlens.api.data import as_dataset
from offlens.data.dataset import Dataset
from offlens.envs.catalogue import named_environment
from offlens.formats.load import source_files
from offlens.learning.config import TrainingConfig
from offlens.policies.model import CARD, WEIGHTS, write_model
from offlens.policies.policy import PathLike, Policy, best_policy
from offlens.training.jobs import dataset_job
from offlens.training.population import TrainingSet, train_population
from offlens.training.resuming import checkpoints_beside
from offlens.training.sweeps import sweep


def train(
    data: Dataset | PathLike,
    algorithm: str,
    *,
    env: str | None = None,
    out: PathLike | None = None,
    force: bool = False,
    resume: bool = False,
    discount: float | None = None,
    seed: int = 0,
    options: dict[str, Any] | None = None,
    **training: Any,
) -> Policy:
    """Train a population on one dataset, store it in `out`, and return its best policy.

    `options` are the algorithm's, as in params.yaml; a list of values is a sweep. Further
    keywords are those of the `train` section, such as seeds, updates, hidden and batch_size.
    `resume` goes on from the checkpoints of the same call, if that was interrupted.
    """
    if resume and out is None:
        raise InputError("resume needs out, beside which the checkpoints lie")
    settings, schedule = sweep(algorithm, options or {}), parse(TrainingConfig, training)
    entry = None if env is None else named_environment(env)
    job, dataset = dataset_job(as_dataset(data), entry, schedule, discount, algorithm, settings)
    find_algorithm(algorithm, dataset.action_space)
    with ExitStack() as stack:
        scratch = None
        if out is not None:
            out = Path(out)
            inputs = () if isinstance(data, Dataset) else source_files(data)
            stack.enter_context(claimed(out, force, inputs, (CARD, WEIGHTS)))
            scratch = stack.enter_context(checkpoints_beside(out, job, dataset, seed, resume))
        source = TrainingSet(dataset.name, 0, derive_seed(seed), dataset)
        model = train_population(job, [source], algorithm, scratch)
        if out is not None and not all(member.diverged for member in model.card.members):
            write_model(model, out)
    return best_policy(model, model.best, range(len(model.card.members)))
