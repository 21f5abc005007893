"""Running one stage of the study in this folder: its plan, its lock, its workers and its checks."""

from importlib import import_module

from offlens._util import layout, workers
from offlens._util.errors import InputError
from offlens._util.files import read_json
from offlens._util.startup import importing
from offlens.study.ownership import refuse_foreign_files
from offlens.study.scratch import discard_finished, only_writer
from offlens.study.warm_start import stage_caller


def run_stage(stage: str, *names: str) -> None:
    if stage == "prepare":
        if not layout.PARAMS.exists():
            raise InputError(f"{layout.PARAMS} is missing: start a study with offlens new")
        return _work(stage, names)
    path = layout.PLANS / layout.plan_path(stage, *names)
    if not path.is_file():
        raise InputError(f"{path} is missing: run the stage through dvc repro")
    plan = read_json(path)
    _work(stage, names, plan, parallel=stage in layout.PARALLEL_STAGES and not plan.get("skipped"))
    if stage == "report":
        return discard_finished()
    # DVC empties the next stage's output before that stage can look at it.
    plans = (file.relative_to(layout.PLANS) for file in layout.PLANS.rglob("*.json"))
    refuse_foreign_files([layout.PLANS])
    return refuse_foreign_files(layout.planned_outputs(plans))


def _work(stage: str, names: tuple[str, ...], *plan: object, parallel: bool = False) -> None:
    module, caller = f"offlens.study.stages.{stage}", stage_caller()
    try:
        if parallel:
            # First, since a fork must come before any thread, and must not inherit the lock.
            workers.fork_workers(preload=module)
            workers.start_workers(preload=module)
        if caller:
            # Alone, it would hold the cores for hours and make a result that nobody records.
            workers.exit_with(caller)
        with importing():
            run = import_module(module).run
        with only_writer(layout.output_of(stage, *names)):
            try:
                run(*plan)
            finally:
                workers.stop_workers()  # None may still write once the lock is free.
    finally:
        workers.stop_workers()
