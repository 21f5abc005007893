"""offlens ray: a study's independent stages side by side."""

from importlib.util import find_spec
from typing import Annotated

import typer

from offlens._util.errors import needs_extra

_ADDRESS_HELP = "A running cluster's HOST:PORT, or auto. Its nodes must share this folder."


def command(address: Annotated[str | None, typer.Option(help=_ADDRESS_HELP)] = None) -> None:
    """Do what `dvc repro` does, across this machine's GPUs or the nodes of a Ray cluster."""
    with needs_extra("ray"):
        if find_spec("ray") is None:
            raise ModuleNotFoundError(name="ray")
        from offlens.study.ray.reproducing import reproduce

    reproduce(address)
    print("The study is up to date, and recorded in dvc.lock.")
