"""offlens new: start a study in a folder."""

from pathlib import Path
from typing import Annotated

import typer

from offlens.api.new import new


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    preset: Annotated[str, typer.Option(help="quick, standard, paper or continuous.")] = "quick",
) -> None:
    """Start a study in a folder, ready for `dvc repro`."""
    new(folder, preset)
    print(f"{folder} holds the {preset} study. Look over params.yaml there, then run: dvc repro")
