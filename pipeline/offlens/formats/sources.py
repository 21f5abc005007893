"""The files that a path, a glob or a local Minari id stands for."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path

from offlens._util.errors import InputError
from offlens.data.columns import natural_key
from offlens.data.dataset import Dataset

TABLE_SUFFIXES = {
    ".parquet": "Parquet",
    ".pq": "Parquet",
    ".arrow": "Arrow",
    ".feather": "Arrow",
    ".ipc": "Arrow",
    ".csv": "CSV",
    ".tsv": "CSV",
    ".json": "JSON",
    ".jsonl": "JSON",
    ".ndjson": "JSON",
}
SUFFIXES = TABLE_SUFFIXES | {".h5": "HDF5", ".hdf5": "HDF5", ".npz": "NPZ"}


@dataclass(frozen=True)
class Source:
    name: str
    files: list[Path]
    minari: Path | None = None  # The folder with Minari's metadata.json, if it is such a dataset.


def minari_root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")


def source_files(data: object) -> list[Path]:
    """Every file whose bytes decide what `load(data)` returns."""
    if isinstance(data, str | os.PathLike):
        return find_source(data).files
    return list(data.files) if isinstance(data, Dataset) else []


def find_source(path: str | os.PathLike[str]) -> Source:
    text = os.fspath(path)
    place = Path(text).expanduser()
    if not place.exists() and re.fullmatch(r"[\w-][\w/-]*-v\d+", text):
        if not (minari_root() / text).is_dir():
            raise InputError(
                f"{text}: no such file, and no such dataset in {minari_root()} "
                f"(minari download {text} fetches one)"
            )
        return _in_folder(minari_root() / text, text)
    if text and place.is_dir():
        return _in_folder(place, place.resolve().name)
    if place.is_file():
        if place.name in ("main_data.hdf5", "metadata.json") and is_minari(place.parent):
            return _in_folder(place.parent, place.resolve().parent.name)
        return Source(place.stem, [place])
    matches = map(Path, glob.glob(str(place), recursive=True))  # noqa: PTH207 (may be absolute)
    if not text or not (files := _in_order([match for match in matches if match.is_file()])):
        raise InputError(f"{text}: no such file or folder")
    stem = re.split(r"[*?[]", place.name)[0].rstrip("-_. ")
    return Source(stem or Path(os.path.commonpath([f.resolve().parent for f in files])).name, files)


def is_minari(folder: Path) -> bool:
    return (folder / "main_data.hdf5").is_file() or (
        (folder / "metadata.json").is_file() and (folder / "0").is_dir()
    )


def _in_folder(folder: Path, name: str) -> Source:
    if is_minari(folder / "data"):
        return Source(name, data_files(folder / "data"), folder / "data")
    files = data_files(folder)
    if is_minari(folder):
        return Source(folder.resolve().parent.name if name == "data" else name, files, folder)
    if not files:
        raise InputError(f"{folder}: the folder holds no file ending in {', '.join(SUFFIXES)}")
    return Source(name, files)


def data_files(folder: Path) -> list[Path]:
    """Names that start with _ or . are the bookkeeping of Spark, Arrow and the system."""
    files = [
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and not any(part.startswith(("_", ".")) for part in file.relative_to(folder).parts)
        and file.is_file()
    ]
    return _in_order(files)


def _in_order(files: list[Path]) -> list[Path]:
    return sorted(files, key=lambda file: (natural_key(file.as_posix()), file))
