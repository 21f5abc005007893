"""Validate params.yaml, and write each later stage a plan: exactly its parameters and code.

A stage depends on its plan and reads nothing else of params.yaml, so DVC reruns it when, and
only when, something that it uses has changed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from offlens._util import imports, layout, workers
from offlens._util.errors import InputError, OfflensError
from offlens._util.files import write_json
from offlens._util.fingerprints import file_hash, fingerprint
from offlens._util.layout import plan_path
from offlens._util.records import parse, unknown
from offlens._util.seeding import derive_seed
from offlens.algorithms import algorithm_module, find_algorithm, misfit
from offlens.collection.config import SCHEMES, Collection
from offlens.data.spaces import ActionSpace
from offlens.envs.catalogue import DEFAULT_DISCOUNT, Environment, named_environment
from offlens.envs.making import EnvSpec
from offlens.formats.load import load, source_files
from offlens.formats.options import ReadOptions
from offlens.learning.backend.devices import choose_device
from offlens.learning.config import NetworkConfig, TrainingConfig
from offlens.measures._core import SOURCE_FINGERPRINT
from offlens.policies.matching import describe_env, in_env_terms, plain_encoding
from offlens.study.ownership import refuse_foreign_files, replacing
from offlens.study.params import OwnDataset, Params, read_params
from offlens.training.population import Job
from offlens.training.sweeps import sweep

Plans = Iterator[tuple[Path, dict[str, Any]]]

# Only `ingest` reads a foreign file or infers episodes.
_READERS = ["formats.infer", "formats.load", "formats.options"]
_NOT_OF_ONE_ALGORITHM = [*_READERS, "learning"]  # Each stage's own fingerprint covers learning/.


def run() -> None:
    choose_device()
    workers.worker_count()
    with _within(str(layout.PARAMS)):
        plans = dict(make_plans(read_params(layout.PARAMS)))
    refuse_foreign_files(layout.planned_outputs(plans))
    with replacing(layout.PLANS) as draft:
        for path, plan in plans.items():
            write_json(draft / path, plan)


@contextmanager
def _within(where: str) -> Iterator[None]:
    try:
        yield
    except OfflensError as error:
        raise InputError(f"{where}: {error}") from error


def make_plans(params: Params) -> Plans:
    for key in params.algorithms:
        with _within("algorithms"):
            algorithm_module(key)
        sweep(key, params.options, "options")
    for name, entry in params.environments.items():
        yield from _environment_plans(params, name, entry)
    for name, own in params.datasets.items():
        yield from _own_dataset_plans(params, name, own)
    templates = (imports.PACKAGE / "report" / "templates").iterdir()
    yield (
        plan_path("report"),
        {
            "names": [*params.environments, *params.datasets],
            "parameters": params.model_dump(mode="json", exclude_unset=True),
            "code": fingerprint("offlens.study.stages.report", without=_READERS, files=templates),
            "core": SOURCE_FINGERPRINT,
        },
    )


def _environment_plans(params: Params, name: str, entry: Environment) -> Plans:
    where = f"environments.{name}"
    with _within(where):
        encoding, space = describe_env(entry.spec, entry.encoding, entry.categories)
    run_seeds = [derive_seed(params.seed, name, run) for run in range(params.runs)]
    online = params.layered("online", entry.online, where)
    values = {
        "name": name,
        "env": entry.spec.model_dump(),
        "encoding": encoding.model_dump(),
        "discount": entry.discount,
        "steps": entry.steps,
        "run_seeds": run_seeds,
        "online": online.model_dump(),
        "schemes": params.schemes.model_dump(),
    }
    yield (
        plan_path("collect", name),
        {
            "collection": parse(Collection, values, where).model_dump(mode="json"),
            "code": _code("collect", entry.spec, online),
        },
    )
    yield _measure_plan(params, name, {"runs": params.runs, "schemes": SCHEMES})
    sources = [
        {
            "name": scheme,
            "run": run,
            "run_seed": seed,
            "path": layout.dataset_path(Path(name), run, scheme).as_posix(),
        }
        for run, seed in enumerate(run_seeds)
        for scheme in SCHEMES
    ]
    training = params.layered("train", entry.train, where)
    job = Job(
        algorithm="",
        settings=(),
        training=training,
        encoding=encoding,
        discount=entry.discount,
        env=entry.spec,
    )
    yield from _training_plans(params, name, job, sources, space, has_rewards=True)


def _own_dataset_plans(params: Params, name: str, own: OwnDataset) -> Plans:
    where = f"datasets.{name}"
    training: TrainingConfig = params.layered("train", own.train, where)
    entry = None
    with _within(where):
        if own.reference is not None and own.reference not in params.datasets:
            raise InputError(f"reference: {unknown('dataset', own.reference, [*params.datasets])}")
        _refuse_outputs(params, own.path)
        dataset = load(own.path, ReadOptions.from_json(own.read))
        encoding = plain_encoding(dataset)
        if own.env is not None:
            entry = params.environments.get(own.env) or named_environment(own.env)
            dataset = in_env_terms(dataset, entry.spec)
            encoding, _ = describe_env(entry.spec, entry.encoding, entry.categories)
    env = entry and entry.spec
    yield (
        plan_path("ingest", name),
        {
            "name": name,
            "path": own.path,
            "read": own.read,
            "env": env and env.model_dump(),
            "files": [file_hash(file) for file in source_files(own.path)],
            "code": fingerprint("offlens.study.stages.ingest", *(env.modules if env else ())),
        },
    )
    beside = own.env if own.env in params.environments else None
    scale = own.model_dump(include={"reference", "min_return", "max_return"})
    yield _measure_plan(params, name, {"own": scale | {"beside": beside}})
    source = {
        "name": name,
        "run": 0,
        "run_seed": derive_seed(params.seed),
        "path": f"{name}/{layout.OWN_DATASET}",
    }
    discount = own.discount
    if discount is None:
        discount = entry.discount if entry else DEFAULT_DISCOUNT
    job = Job(
        algorithm="", settings=(), training=training, encoding=encoding, discount=discount, env=env
    )
    yield from _training_plans(
        params, name, job, [source], dataset.action_space, dataset.rewards is not None
    )


def _refuse_outputs(params: Params, path: str) -> None:
    """DVC deletes a stage's outputs before it runs, and must never take a user's file with them."""
    outputs = [layout.DATA / name for name in (*params.environments, *params.datasets)]
    outputs += [layout.MEASURES, layout.MODELS, layout.SCORES, layout.REPORT, layout.SCRATCH]
    for file, output in product(source_files(path), outputs):
        if file.resolve().is_relative_to(output.resolve()):
            raise InputError(f"{file} lies in {output}, which the study overwrites: move it")


def _measure_plan(params: Params, name: str, what: dict[str, Any]) -> tuple[Path, dict[str, Any]]:
    code = {
        "code": fingerprint("offlens.study.stages.measure", without=_READERS),
        "core": SOURCE_FINGERPRINT,
    }
    return plan_path("measure", name), {"name": name, "bins": params.measure.bins} | what | code


def _training_plans(
    params: Params,
    name: str,
    common: Job,
    sources: list[dict[str, Any]],
    space: ActionSpace,
    has_rewards: bool,
) -> Plans:
    algorithm_code = {}
    for key, options in params.algorithms.items():
        settings = sweep(key, params.options | (options or {}), f"algorithms.{key}")
        plan: dict[str, Any] = {"name": name, "algorithm": key, "skipped": misfit(key, space)}
        if not plan["skipped"] and not has_rewards and find_algorithm(key, space).needs_rewards:
            plan["skipped"] = f"{key} needs rewards"
        algorithm_code[key] = fingerprint(
            f"offlens.algorithms.{key}", without=_NOT_OF_ONE_ALGORITHM
        )
        if not plan["skipped"]:
            job = common.model_copy(update={"algorithm": key, "settings": tuple(settings)})
            plan["job"], plan["sources"] = job.model_dump(mode="json"), sources
            plan["code"] = [_code("train", job.env, job.training), algorithm_code[key]]
        yield plan_path("train", name, key), plan
    yield (
        plan_path("evaluate", name),
        {
            "name": name,
            "algorithms": algorithm_code,
            "episodes": params.evaluate.episodes,
            "code": _code("evaluate", common.env, common.training),
        },
    )


def _code(stage: str, env: EnvSpec | None, settings: NetworkConfig) -> str:
    unused = ["learning.triton_layers"] * (settings.kernels != "triton")
    unused += ["evaluation.fqe", "evaluation.estimates", "training.fqe_selection"] * (
        env is not None
    )
    return fingerprint(
        f"offlens.study.stages.{stage}", *(env.modules if env else ()), without=[*_READERS, *unused]
    )
