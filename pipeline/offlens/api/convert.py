"""Rewriting data in offlens's own format or in Minari's."""

from pathlib import Path
from typing import Any

from offlens.api.data import as_dataset
from offlens.formats.load import Data, PathLike, source_files
from offlens.formats.options import ReadOptions
from offlens.formats.save import saving


def convert(data: Data, out: PathLike, *, force: bool = False, **reading: Any) -> None:
    """As `load(data, **reading).save(out)`, but `out` is checked before the data is read."""
    options = ReadOptions.from_json(reading)
    with saving(Path(out), force, source_files(data)) as write:
        write(as_dataset(data, options))
