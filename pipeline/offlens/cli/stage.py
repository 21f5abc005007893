"""offlens stage: what dvc.yaml runs."""

from enum import StrEnum
from typing import Annotated

import typer

from offlens._util.errors import needs_extra

Stage = StrEnum("Stage", ["prepare", "collect", "ingest", "measure", "train", "evaluate", "report"])


def command(
    stage: Stage,
    names: Annotated[list[str] | None, typer.Argument(help="Environment, then algorithm.")] = None,
) -> None:
    """Run one stage of the study in this folder. `dvc repro` calls this."""
    with needs_extra("study"):
        from offlens.study.runner import run_stage

        run_stage(stage, *names or [])
