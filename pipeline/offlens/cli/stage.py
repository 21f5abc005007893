"""offlens stage: what dvc.yaml runs."""

from enum import StrEnum
from importlib import import_module
from typing import Annotated

import typer

from offlens.errors import InputError, needs_extra
from offlens.files import read_json
from offlens.stages import layout

Stage = StrEnum("Stage", ["prepare", "collect", "ingest", "measure", "train", "evaluate", "report"])


def command(
    stage: Stage,
    names: Annotated[list[str] | None, typer.Argument(help="Environment, then algorithm.")] = None,
) -> None:
    """Run one stage of the study in this folder. `dvc repro` calls this."""
    with needs_extra("study"):
        from offlens import workers

        module = f"offlens.stages.{stage}"
        if stage == "prepare":
            return import_module(module).run()
        path = layout.PLANS / layout.plan_path(stage, *(names or []))
        if not path.is_file():
            raise InputError(f"{path} is missing: run the stage through dvc repro")
        plan = read_json(path)
        try:
            if stage in ("collect", "train", "evaluate") and not plan.get("skipped"):
                workers.start_workers(preload=module)
            return import_module(module).run(plan)
        finally:
            workers.stop_workers()
