"""offlens stage: what dvc.yaml runs."""

import os
from enum import StrEnum
from importlib import import_module
from typing import Annotated

import typer

from offlens._util import layout
from offlens._util.errors import InputError, needs_extra
from offlens._util.files import read_json

Stage = StrEnum("Stage", ["prepare", "collect", "ingest", "measure", "train", "evaluate", "report"])


def command(
    stage: Stage,
    names: Annotated[list[str] | None, typer.Argument(help="Environment, then algorithm.")] = None,
) -> None:
    """Run one stage of the study in this folder. `dvc repro` calls this."""
    names = names or []
    with needs_extra("study"):
        from offlens._util import workers
        from offlens.study.ownership import refuse_foreign_files
        from offlens.study.scratch import discard_finished, only_writer

        if caller := _caller():
            # Alone, it would hold the cores for hours and make a result that nobody records.
            workers.exit_with(caller)
        module = f"offlens.study.stages.{stage}"
        if stage == "prepare":
            if not layout.PARAMS.exists():
                raise InputError(f"{layout.PARAMS} is missing: start a study with offlens new")
            with only_writer(layout.PLANS):
                return import_module(module).run()
        path = layout.PLANS / layout.plan_path(stage, *names)
        if not path.is_file():
            raise InputError(f"{path} is missing: run the stage through dvc repro")
        plan = read_json(path)
        with only_writer(layout.output_of(stage, *names)):
            try:
                if stage in layout.PARALLEL_STAGES and not plan.get("skipped"):
                    workers.start_workers(preload=module)
                import_module(module).run(plan)
            finally:
                workers.stop_workers()
        if stage == "report":
            discard_finished()
        else:
            # DVC empties the next stage's output before that stage can look at it.
            plans = (file.relative_to(layout.PLANS) for file in layout.PLANS.rglob("*.json"))
            refuse_foreign_files([layout.PLANS])
            refuse_foreign_files(layout.planned_outputs(plans))
        return None


def _caller() -> int | None:
    """The DVC process or Ray worker that waits for this stage. Shells may stand in between."""
    import psutil

    if "DVC_STAGE" in os.environ:
        for ancestor in psutil.Process().parents():
            try:
                if ancestor.environ().get("DVC_STAGE") != os.environ["DVC_STAGE"]:
                    return ancestor.pid
            except psutil.Error:
                return ancestor.pid
    return None
