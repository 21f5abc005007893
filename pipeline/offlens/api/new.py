"""Starting a study."""

import os
from pathlib import Path

from offlens.study.creating import create_study


def new(folder: str | os.PathLike[str], preset: str = "quick") -> None:
    """Start a study in `folder` from a preset, ready for `dvc repro`."""
    create_study(Path(folder), preset)
