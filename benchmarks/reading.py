"""Each reader beside the plain library call that only fetches the same file's arrays.

python benchmarks/reading.py [ROWS ...]
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h5py
import minari
import numpy as np
import polars as pl
from timing import race

import offlens
from offlens.formats.minari.writer import write_minari
from offlens.formats.native.parquet import write_dataset

EPISODE_STEPS = 500
WIDTH = 8


def read_all(path: Path) -> list[Any]:
    with h5py.File(path) as file:
        return [array[()] for array in file.values()]


def read_with_minari(path: Path) -> list[Any]:
    return list(minari.MinariDataset(path / "data"))


def write_minari_arrow(source: Path, path: Path) -> None:
    theirs = minari.MinariDataset(source / "data")
    path.mkdir()
    storage = minari.dataset.minari_storage.MinariStorage.new(
        path / "data", theirs.observation_space, theirs.action_space, data_format="arrow"
    )
    keys = ("observations", "actions", "rewards", "terminations", "truncations")
    buffer = minari.data_collector.EpisodeBuffer
    storage.update_episodes(buffer(**{key: getattr(e, key) for key in keys}) for e in theirs)
    storage.update_metadata({"dataset_id": "log-v0", "minari_version": minari.__version__})


def files(rows: int, folder: Path) -> Iterator[tuple[Path, Callable[[Path], Any]]]:
    """The same steps in each format, with the baseline that reads it."""
    random, index = np.random.default_rng(0), np.arange(rows)
    log = {
        "observations": random.normal(size=(rows, WIDTH)).astype(np.float32),
        "actions": random.integers(4, size=rows),
        "rewards": random.random(rows),
        "terminals": index % EPISODE_STEPS == EPISODE_STEPS - 1,
    }
    dataset = offlens.Dataset.from_arrays(**log)
    nested = pl.DataFrame(log | {"episode": index // EPISODE_STEPS, "step": index % EPISODE_STEPS})
    wide = nested.drop("observations").with_columns(
        **{f"obs_{axis}": log["observations"][:, axis] for axis in range(WIDTH)}
    )

    write_dataset(dataset, path := folder / "offlens.parquet")
    yield path, pl.read_parquet
    np.savez(path := folder / "d4rl.npz", **log)
    yield path, lambda path: dict(np.load(path))
    with h5py.File(path := folder / "d4rl.hdf5", "w") as file:
        file.update(log)
    yield path, read_all
    with h5py.File(path := folder / "d3rlpy-2.h5", "w") as file:
        for episode, top in enumerate(range(0, rows, EPISODE_STEPS)):
            for key in ("observations", "actions", "rewards"):
                file[f"{key}_{episode}"] = log[key][top : top + EPISODE_STEPS]
            file[f"terminated_{episode}"] = True
    yield path, read_all
    write_minari(dataset, path := folder / "minari-hdf5")
    yield path, read_with_minari
    write_minari_arrow(path, path := folder / "minari-arrow")
    yield path, read_with_minari
    wide.write_parquet(path := folder / "table.parquet")
    yield path, pl.read_parquet
    nested.write_ipc(path := folder / "table.arrow")
    yield path, pl.read_ipc
    wide.write_csv(path := folder / "table.csv")
    yield path, pl.read_csv
    wide.write_csv(path := folder / "decimal-commas.csv", separator=";", decimal_comma=True)
    yield path, lambda path: pl.read_csv(path, separator=";", decimal_comma=True)
    nested.write_ndjson(path := folder / "table.jsonl")
    yield path, pl.read_ndjson


def compare(path: Path, baseline: Callable[[Path], Any], rows: int) -> None:
    contenders = {"ours": lambda: offlens.load(path).steps, "library": lambda: len(baseline(path))}
    (ours, steps), (library, _) = race(contenders, rounds=2).values()
    assert steps == rows
    print(f"| {path.name} | {rows:,} | {ours * 1e3:,.1f} | {library * 1e3:,.1f} | ", end="")
    print(f"{ours / library:.2f} |", flush=True)


def main() -> None:
    print("| file | rows | offlens, ms | library, ms | ratio |\n|---|---|---|---|---|")
    for rows in [int(argument) for argument in sys.argv[1:]] or [1_000, 1_000_000]:
        with tempfile.TemporaryDirectory() as folder:
            for path, baseline in files(rows, Path(folder)):
                compare(path, baseline, rows)


if __name__ == "__main__":
    main()
