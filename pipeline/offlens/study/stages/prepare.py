"""Validate params.yaml, and write each later stage a plan: exactly its parameters and code.

A stage depends on its plan and reads nothing else of params.yaml, so DVC reruns it when, and
only when, something that it uses has changed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

from offlens._util import imports, layout, workers
from offlens._util.errors import InputError, OfflensError
from offlens._util.files import write_json
from offlens._util.fingerprints import file_hash, fingerprint
from offlens._util.layout import plan_path
from offlens._util.records import parse, unknown
from offlens._util.seeding import derive_seed
from offlens.algorithms import algorithm_module, find_algorithm, misfit
from offlens.collection.config import Collection
from offlens.collection.schemes import SCHEMES
from offlens.data.spaces import ActionSpace
from offlens.envs.catalogue import Environment, named_environment
from offlens.envs.making import EnvSpec
from offlens.formats.load import load, source_files
from offlens.formats.options import ReadOptions
from offlens.learning.backend.devices import choose_device
from offlens.learning.config import TrainingConfig
from offlens.measures._core import SOURCE_FINGERPRINT
from offlens.policies.matching import describe_env
from offlens.study.ownership import refuse_foreign_files, replacing
from offlens.study.params import OwnDataset, Params, read_params
from offlens.study.plans import (
    CollectPlan,
    EvaluatePlan,
    IngestPlan,
    MeasurePlan,
    OwnScale,
    Plan,
    PlannedDataset,
    ReportPlan,
    TrainPlan,
)
from offlens.training.jobs import dataset_job
from offlens.training.population import Job
from offlens.training.sweeps import sweep

Plans = Iterator[tuple[Path, Plan]]

# Only `ingest` reads a foreign file or infers episodes.
_READERS = ["formats.infer", "formats.load", "formats.options", "formats.save"]
_NOT_OF_ONE_ALGORITHM = [*_READERS, "learning"]  # Each stage's own fingerprint covers learning/.
_WITHOUT_AN_ENVIRONMENT = ["evaluation.fqe", "evaluation.estimates", "training.fqe_selection"]
_NOT_OF_THE_REPORT = [*_READERS, "measures.measuring"]  # It only reads what was measured.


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
    report = ReportPlan(
        names=[*params.environments, *params.datasets],
        parameters=params.model_dump(mode="json", exclude_unset=True),
        code=fingerprint(
            "offlens.study.stages.report", without=_NOT_OF_THE_REPORT, files=templates
        ),
        core=SOURCE_FINGERPRINT,
    )
    yield plan_path("report"), report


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
    collection = parse(Collection, values, where).model_dump(mode="json")
    code = _code("collect", entry.spec)
    yield plan_path("collect", name), CollectPlan(collection=collection, code=code)
    measuring = _measure_plan(params, name)
    measuring["runs"], measuring["schemes"] = params.runs, SCHEMES
    yield plan_path("measure", name), measuring
    sources = [
        PlannedDataset(
            name=scheme,
            run=run,
            run_seed=seed,
            path=layout.dataset_path(Path(name), run, scheme).as_posix(),
        )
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
        if own.env is not None:
            entry = params.environments.get(own.env) or named_environment(own.env)
        job, dataset = dataset_job(dataset, entry, training, own.discount)
    ingesting = IngestPlan(
        name=name,
        path=own.path,
        read=own.read,
        env=job.env.model_dump() if job.env else None,
        files=[file_hash(file) for file in source_files(own.path)],
        code=fingerprint("offlens.study.stages.ingest", *(job.env.modules if job.env else ())),
    )
    yield plan_path("ingest", name), ingesting
    measuring = _measure_plan(params, name)
    measuring["own"] = OwnScale(
        reference=own.reference,
        min_return=own.min_return,
        max_return=own.max_return,
        beside=own.env if own.env in params.environments else None,
    )
    yield plan_path("measure", name), measuring
    source = PlannedDataset(
        name=name, run=0, run_seed=derive_seed(params.seed), path=f"{name}/{layout.OWN_DATASET}"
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


def _measure_plan(params: Params, name: str) -> MeasurePlan:
    code = fingerprint("offlens.study.stages.measure", without=_READERS)
    return MeasurePlan(name=name, bins=params.measure.bins, code=code, core=SOURCE_FINGERPRINT)


def _training_plans(
    params: Params,
    name: str,
    common: Job,
    sources: list[PlannedDataset],
    space: ActionSpace,
    has_rewards: bool,
) -> Plans:
    stage_code, algorithm_code = _code("train", common.env), {}
    for key, options in params.algorithms.items():
        settings = sweep(key, params.options | (options or {}), f"algorithms.{key}")
        plan = TrainPlan(name=name, algorithm=key, skipped=misfit(key, space))
        if not plan["skipped"] and not has_rewards and find_algorithm(key, space).needs_rewards:
            plan["skipped"] = f"{key} needs rewards"
        algorithm_code[key] = fingerprint(
            f"offlens.algorithms.{key}", without=_NOT_OF_ONE_ALGORITHM
        )
        if not plan["skipped"]:
            job = common.model_copy(update={"algorithm": key, "settings": tuple(settings)})
            plan["job"], plan["sources"] = job.model_dump(mode="json"), sources
            plan["code"] = [stage_code, algorithm_code[key]]
        yield plan_path("train", name, key), plan
    evaluating = EvaluatePlan(
        name=name,
        algorithms=algorithm_code,
        episodes=params.evaluate.episodes,
        code=_code("evaluate", common.env),
    )
    yield plan_path("evaluate", name), evaluating


def _code(stage: str, env: EnvSpec | None) -> str:
    unused = _WITHOUT_AN_ENVIRONMENT if env else []
    return fingerprint(
        f"offlens.study.stages.{stage}", *(env.modules if env else ()), without=[*_READERS, *unused]
    )
