"""From a dataset, and perhaps its environment, to the job of training on it."""

from collections.abc import Sequence

from offlens._util import workers
from offlens._util.errors import InputError
from offlens.algorithms import OwnCode
from offlens.data.dataset import Dataset
from offlens.envs.catalogue import DEFAULT_DISCOUNT, Environment
from offlens.envs.sending import require_in_workers
from offlens.learning.backend.devices import choose_device
from offlens.learning.config import TrainingConfig
from offlens.policies.matching import describe_env, in_env_terms, plain_encoding
from offlens.policies.model import SweepPoint
from offlens.training.population import Job


def dataset_job(
    dataset: Dataset,
    environment: Environment | None,
    training: TrainingConfig,
    discount: float | None,
    algorithm: str = "",
    settings: Sequence[SweepPoint] = (),
    own: OwnCode | None = None,
) -> tuple[Job, Dataset]:
    """The job, and the dataset in its environment's terms. A study adds each algorithm later."""
    env, encoding = None, plain_encoding(dataset)
    if environment:
        env = environment.spec
        dataset = in_env_terms(dataset, env)
        encoding, _ = describe_env(env, environment.encoding, environment.categories)
    if discount is None:
        discount = environment.discount if environment else DEFAULT_DISCOUNT
    if not 0 <= discount <= 1:
        raise InputError(f"discount is between 0 and 1, not {discount}")
    # A lone member is scored where it trains, unless that is on a GPU.
    shared = len(settings) * training.seeds > 1 or choose_device().type != "cpu"
    if env and shared and workers.worker_count() > 1:
        require_in_workers(env)
    job = Job(
        algorithm=algorithm,
        settings=tuple(settings),
        training=training,
        encoding=encoding,
        discount=discount,
        env=env,
        own=own or OwnCode(),
    )
    return job, dataset
