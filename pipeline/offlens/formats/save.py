"""Writing a dataset in the format that its path asks for."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from offlens._util.claims import claimed
from offlens._util.errors import InputError
from offlens.data.dataset import Dataset
from offlens.formats.sources import SUFFIXES

FORMATS = "NAME.parquet for offlens's own format; a name without a suffix for a Minari folder."
_MINARI_FILES = "data/main_data.hdf5", "data/metadata.json"


@contextmanager
def saving(path: Path, force: bool, inputs: Iterable[Path]) -> Iterator[Callable[[Dataset], None]]:
    """Yield the function that writes `path`, so that a bad path is found before a long read."""
    to_parquet = SUFFIXES.get(path.suffix.lower()) == "Parquet"
    if not to_parquet and path.suffix[1:2].isalpha():
        raise InputError(f"cannot write {path.suffix} files. The output is {FORMATS}")

    def write(dataset: Dataset) -> None:
        if to_parquet:
            from offlens.formats.native.parquet import write_dataset

            write_dataset(dataset, path)
        else:
            from offlens.formats.minari.writer import write_minari

            for note in write_minari(dataset, path):
                logging.getLogger(__name__).warning("In the Minari dataset, %s.", note)

    with claimed(path, force, inputs, () if to_parquet else _MINARI_FILES):
        yield write
