"""Every stage, command and training function, on a small and a large input."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import workload
from timing import race

import offlens
from offlens.formats.native.parquet import write_dataset

os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
ROWS = (1000, 1_000_000)
COMMANDS = [
    "measure {data}",
    "check {data} --baseline {data}.json --update",
    "convert {data} minari --force",
    "advise {data}",
    "train {data} --algorithm cql --updates 2000 --hidden 64,64 --out {data}-model --force",
    "evaluate {data}-model --data {data}",
    "export {data}-model {data}.onnx --force",
]


def seconds(line, folder):
    start = time.perf_counter()
    done = subprocess.run(line.split(), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{line}: {done.stderr}")
    return time.perf_counter() - start


def commands(folder):
    for rows in ROWS:
        dataset = offlens.Dataset.from_arrays(**workload.arrays(rows, features=11, actions=5))
        write_dataset(dataset, folder / f"{rows}.parquet")
    print(f"| command, seconds | {' | '.join(f'{rows:,} rows' for rows in ROWS)} |")
    for line in COMMANDS:
        times = (seconds(f"offlens {line.format(data=f'{rows}.parquet')}", folder) for rows in ROWS)
        print(f"| {line.split()[0]} | {' | '.join(f'{own:.1f}' for own in times)} |", flush=True)

    path = folder / f"{ROWS[0]}.parquet-model"
    policy, observations = offlens.load_policy(path), dataset.observations
    calls = {
        "load_policy": lambda: offlens.load_policy(path),
        "act on one observation": lambda: policy.act(observations[0]),
        f"act on {ROWS[1]:,}": lambda: policy.act(observations),
    }
    for name, (best, _) in race(calls, 3).items():
        print(f"{name}: {1000 * best:.2f} ms")


def stages(folder):
    """The quick study, with each stage's share of DVC's own time."""
    print(f"new: {seconds('offlens new study', folder):.1f} s")
    spent, stage, last = Counter(), "starting DVC", time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    env = os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(["dvc", "repro"], cwd=folder / "study", env=env, **pipes) as study:
        for line in study.stdout:
            spent[stage] -= last - (last := time.perf_counter())
            if started := re.match(r"Running stage '(\w+)", line):
                stage = started[1]
    if study.returncode:
        sys.exit("dvc repro failed")
    print(
        ", ".join(f"{name} {own:.0f} s" for name, own in spent.items()), f"= {spent.total():.0f} s"
    )
    print(f"a second dvc repro: {seconds('dvc repro', folder / 'study'):.0f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ["commands", "stages"]:
            globals()[part](Path(scratch))
