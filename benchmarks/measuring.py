"""`offlens measure`: start-up, a large file against polars, streaming, and Ctrl-C."""

import compileall
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import psutil
from minatar_rows import FOLDER, GAMES, recording
from timing import race

import offlens
from offlens.formats.native.parquet import open_table, write_dataset, write_table
from offlens.formats.native.stream import stream_file

MEASURE = [sys.executable, "-m", "offlens", "measure"]
PAIR = ["observation", "action"]


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, capture_output=True)


def write_small_files(folder: Path) -> None:
    random, rows = np.random.default_rng(0), 1000
    arrays = {
        "observations": random.standard_normal((rows, 4)),
        "actions": random.integers(2, size=rows),
        "rewards": random.random(rows),
        "terminals": np.arange(rows) % 50 == 49,
    }
    np.savez(folder / "small.npz", **arrays)
    with h5py.File(folder / "small.h5", "w") as file:
        file.update(arrays)
    write_dataset(offlens.load(folder / "small.npz"), folder / "small.parquet")
    axes = {f"obs_{axis}": values for axis, values in enumerate(arrays.pop("observations").T)}
    pl.DataFrame(axes | arrays).write_csv(folder / "small.csv")


def start_up() -> None:
    # As pip does on installing, and did for numpy and polars; a checkout may have no bytecode.
    compileall.compile_dir(Path(offlens.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        write_small_files(Path(folder))
        files = {path.name: partial(run, *MEASURE, path) for path in Path(folder).iterdir()}
        imports = partial(run, sys.executable, "-c", "import numpy, polars")
        times = race({"imports": imports, **files}, rounds=10)
    floor, _ = times.pop("imports")
    print(f"importing numpy and polars: {floor * 1e3:.0f} ms")
    for name, (seconds, _) in sorted(times.items()):
        print(f"  {name}: {seconds * 1e3:.0f} ms, {seconds / floor:.2f}x (target: at most 1.5x)")


def against_polars(path: Path) -> None:
    times = race(
        {
            "offlens, all measures": lambda: (
                offlens.measure(stream_file(path)).unique_state_actions
            ),
            "polars read, n_unique": lambda: pl.read_parquet(path, columns=PAIR).n_unique(),
            "polars scan, unique": lambda: (
                pl.scan_parquet(path).select(PAIR).unique().select(pl.len()).collect().item()
            ),
            "polars read, 64-bit row hashes": lambda: (
                pl.read_parquet(path, columns=PAIR).hash_rows().n_unique()
            ),
        },
        rounds=7,
    )
    print(f"{path.stem}, 2M rows")
    for name, (seconds, pairs) in times.items():
        print(f"  {name}: {seconds * 1e3:.0f} ms, {pairs:,} pairs")


def tenfold(path: Path) -> Path:
    """Ten copies, each with its bytes rotated, so that there are ten times the states as well."""
    longer = FOLDER / f"{path.stem}-tenfold.parquet"
    if not longer.exists():
        scan, header = open_table(path)
        table = scan.collect()
        rows = header.stored_rows(table["observation"])
        copies = (pl.Series(np.roll(rows, shift, axis=1)) for shift in range(10))
        tables = [table.with_columns(observation=c.arr.to_list().cast(pl.Binary)) for c in copies]
        write_table(pl.concat(tables), header, longer)
    return longer


def peak_memory(path: Path) -> int:
    process, peak = (
        psutil.Popen([*MEASURE, path], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL),
        0,
    )
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.002)
    return peak


def seconds_to_stop(path: Path, after: float) -> float:
    process = subprocess.Popen(
        [*MEASURE, path], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    time.sleep(after)
    process.send_signal(signal.SIGINT)
    start = time.perf_counter()
    assert process.wait() != 0, "it ended before the signal"
    return time.perf_counter() - start


def streaming(path: Path) -> None:
    longer = tenfold(path)
    times = race(
        {p.name: lambda p=p: offlens.measure(stream_file(p)) for p in (path, longer)}, rounds=3
    )
    (short, _), (long, measures) = times.values()
    print(f"{path.stem}, 20M rows, {measures.unique_state_actions:,} pairs")
    print(f"  {long:.2f} s, {long / short:.1f}x the time of 2M rows")
    print(f"  peak memory: {peak_memory(longer) / 1e9:.2f} GB (target: under 2 GB)")
    if sys.platform != "win32":  # There, Ctrl-C cannot be sent to one process alone.
        slowest = max(seconds_to_stop(longer, long * tenth / 10) for tenth in range(3, 10))
        print(f"  Ctrl-C stops it within {slowest:.2f} s")


if __name__ == "__main__":
    start_up()
    for game in GAMES:
        against_polars(recording(game))
        streaming(recording(game))
