"""Training speed beside JAX and d3rlpy, and the cost of each algorithm and of untuned shapes.

    python benchmarks/training.py [jax] [d3rlpy] [whole] [algorithms] [shapes] [memory]

It uses the GPU if there is one; gpu_check.py is the shorter check for that.
Rates are updates per second, summed over members.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import torch
import workload
from torch.utils.flop_counter import FlopCounterMode

from offlens import Dataset
from offlens._util import workers
from offlens.algorithms import algorithm_module
from offlens.formats.native.parquet import write_dataset
from offlens.learning.backend.devices import choose_device
from offlens.learning.config import TrainingConfig
from offlens.policies.matching import plain_encoding
from offlens.policies.model import Member
from offlens.training.population import Job, TrainingSet, build_learner, train_population
from offlens.training.sweeps import sweep

HERE = Path(__file__).parent
D3RLPY = HERE.parent / ".venv" / "d3rlpy" / "bin" / "python"
LARGE, SMALL = (256, 256, 256), (64, 64)
ON_GPU = choose_device().type == "cuda"
LAYERS = {
    "selu": {"activation": "selu"},
    "relu+norm": {"activation": "relu", "layer_norm": True},
}
SCRATCH = tempfile.TemporaryDirectory()
DISCRETE = ["bc", "bve", "mce", "qrdqn", "rem", "bcq", "cql", "crr", "iql"]
CONTINUOUS = ["bc", "iql", "td3_bc", "sac", "cql_sac"]
ROUNDS = 1 if ON_GPU else 3  # Shared cores change speed by the minute.


@cache
def stored(**shape):
    dataset = Dataset.from_arrays(**workload.arrays(**shape))
    path = Path(SCRATCH.name, "-".join(map(str, ["data", *shape.values()])) + ".parquet")
    write_dataset(dataset, path)
    return path, plain_encoding(dataset).model_copy(update={"kind": "raw"})


def seconds_to_train(data, algorithm, members, updates, options=None, **training):
    path, encoding = data
    job = Job(
        algorithm=algorithm,
        settings=sweep(algorithm, options or {"learning_rate": workload.LEARNING_RATE}),
        training=TrainingConfig(seeds=members, updates=updates, evaluations=1, **training),
        encoding=encoding,
        discount=workload.DISCOUNT,
        env=None,
    )
    start = time.perf_counter()
    train_population(job, [TrainingSet("workload", 0, 0, path)], algorithm)
    return time.perf_counter() - start


def offlens_rates(data, algorithm, members, seconds=2.0, **training):
    """As many measurements as are asked for, through the function that `offlens train` calls.

    A short run's time is taken from a long one's. That leaves out loading and set-up, as the
    peers' figures leave out compilation.
    """
    training = {"kernels": "compiled"} | training  # What a long run gets.
    run = partial(seconds_to_train, data, algorithm, members, **training)
    run(20)
    fixed, updates = run(20), 50
    while True:
        if (spent := run(20 + updates) - fixed) < seconds:
            updates = int(updates * min(1.4 * seconds / max(spent, 1e-3), 20))
        else:
            yield members * updates / spent
            fixed = run(20)


def medians(*contenders):
    """They take turns, so that a busy spell slows them all."""
    rounds = [[next(own) for own in contenders] for _ in range(ROUNDS)]
    return [median(rates) for rates in zip(*rounds, strict=True)]


def peer_rates(python, script, *arguments):
    """In a process of its own, so that its threads and memory are gone afterwards."""
    command = [str(part) for part in (python, HERE / script, *arguments)]
    env = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    while True:
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        yield json.loads(done.stdout.splitlines()[-1])


def row(*cells):
    print(
        "| "
        + " | ".join(f"{cell:,.0f}" if isinstance(cell, float) else str(cell) for cell in cells)
        + " |",
        flush=True,
    )


def compare(label, members, hidden, variants, peers):
    """`variants` are offlens's settings, and the first cell is the best of the `peers`."""
    ours = [offlens_rates(stored(), "dqn", members, 4, hidden=hidden, **own) for own in variants]
    rates = medians(*ours, *peers)
    theirs = max(rates[len(ours) :])
    ratios = (f"{rate:,.0f} ({rate / theirs:.2f}x)" for rate in rates[: len(ours)])
    row(members, hidden, label, theirs, *ratios)


def jax():
    row("members", "hidden", "layers", "JAX at its best", "offlens", "in float32", "uncompiled")
    for hidden, (name, layers) in product((LARGE, SMALL), LAYERS.items()):
        peer = partial(peer_rates, sys.executable, "peer_jax.py", 25, joined(hidden))
        variants = [layers | own for own in ({}, {"precision": "float32"}, {"kernels": "torch"})]
        compare(name, 25, hidden, variants, [peer("float32", name), peer("bfloat16", name)])


def d3rlpy():
    row("members", "hidden", "layers", "d3rlpy at its best", "offlens", "uncompiled")
    # d3rlpy compiles on a GPU only.
    tries = [(1, "eager"), (1, "compile") if ON_GPU else (workers.worker_count(), "eager")]
    for hidden in (LARGE, SMALL):
        peer = partial(peer_rates, D3RLPY, "peer_d3rlpy.py", "dqn", joined(hidden))
        peers = [peer(choose_device().type, *own) for own in tries]
        compare("relu", 1, hidden, [{}, {"kernels": "torch"}], peers)


def joined(hidden):
    return ",".join(map(str, hidden))


def in_new_process(code, *arguments, **variables):
    command, env = [sys.executable, "-c", code, *map(str, arguments)], os.environ | variables
    return float(subprocess.run(command, cwd=HERE, env=env, capture_output=True, check=True).stdout)


def whole():
    """`offlens train` as users run it, beside a JAX script that only trains and saves."""
    folder, arrays = Path(SCRATCH.name), Path(SCRATCH.name, "data.npz")
    np.savez(arrays, **workload.arrays())

    def seconds(*command):
        env, start = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}, time.perf_counter()
        subprocess.run(
            [sys.executable, *map(str, command)], env=env, check=True, capture_output=True
        )
        return time.perf_counter() - start

    ours = "-m", "offlens", "train", arrays, "--out", folder / "model", "--force"
    ours += "--algorithm", "dqn", "--seeds", 25, "--updates", 5000
    dtype = "bfloat16" if ON_GPU else "float32"  # JAX's faster one.
    first = seconds(*ours)
    theirs = seconds(HERE / "peer_jax.py", 25, joined(LARGE), dtype, "relu", 5000, arrays)
    row("JAX", "offlens, first run on a machine", "later runs")
    row(theirs, *(f"{own:.0f} ({theirs / own:.2f}x)" for own in (first, seconds(*ours))))


def work(algorithm, continuous):
    """Multiply-adds, and parameters that Adam moves, from two real updates."""
    dataset = Dataset.from_arrays(**workload.arrays(1000, continuous=continuous))
    [setting] = sweep(algorithm, {})
    job = Job(
        algorithm=algorithm,
        settings=[setting],
        training=TrainingConfig(hidden=LARGE, kernels="torch", updates=2),
        encoding=plain_encoding(dataset),
        discount=0.99,
        env=None,
    )
    member = Member(dataset="", run=0, seed=0, setting=setting, stream=0)
    learner, _ = build_learner(job, torch.device("cpu"), [member], [dataset])
    with FlopCounterMode(display=False) as counter:
        learner.advance(2)
    return counter.get_total_flops(), sum(own.numel() for own in learner.weights().values())


def algorithms():
    """The prediction scales dqn's time by the larger of two ratios to dqn: matrix arithmetic,
    and parameters, which stand for memory traffic. Continuous actions are learnt in float32, so
    they are held to dqn in float32."""
    members = 125 if ON_GPU else 14
    ratios = (f"{name} / dqn's" for name in ("time", "arithmetic", "parameters"))
    row("algorithm", "actions", "rate", *ratios, "time / predicted")
    for kind, keys in (("discrete", DISCRETE), ("continuous", CONTINUOUS)):
        continuous = kind == "continuous"
        rates = partial(offlens_rates, members=members, hidden=LARGE)
        dqn = rates(stored(rows=200_000), "dqn", precision="float32" if continuous else "auto")
        for key in keys:
            base, rate = medians(dqn, rates(stored(rows=200_000, continuous=continuous), key))
            costs = np.divide(work(key, continuous), work("dqn", False))
            shares = base / rate, *costs, base / rate / max(costs)
            row(key, kind, rate, *(f"{share:.2f}" for share in shares))


def shapes():
    row("algorithm", "members", "inputs", "actions", "hidden", "batch", "rate")
    for algorithm, members, features, actions, hidden, batch in [
        ("dqn", 7, 3, 2, (17,), 5),
        ("dqn", 200, 11, 18, (33, 70), 50),
        ("dqn", 3, 1000, 5, (500, 300), 777),
        ("td3_bc", 10, 17, 6, (256, 256), 256),
        ("cql_sac", 2, 17, 6, (256, 256), 256),
    ]:
        continuous = not hasattr(algorithm_module(algorithm), "DISCRETE")
        data = stored(rows=50_000, features=features, actions=actions, continuous=continuous)
        row(
            algorithm,
            members,
            features,
            actions,
            hidden,
            batch,
            next(offlens_rates(data, algorithm, members, 1, hidden=hidden, batch_size=batch)),
        )


MEMORY = """
import sys, torch, training
data, members = training.stored(rows=100_000), int(sys.argv[1])
training.seconds_to_train(data, "dqn", members, 10, kernels="compiled")
# Not getrusage, whose peak starts from that of the process that launched this one.
host = 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
print((torch.cuda.max_memory_allocated() if training.ON_GPU else host) / 1e6)
"""


def memory():
    row("members of 3 x 256", "peak MB" + " on the GPU" * ON_GPU)
    for members in (1, 100, 200, 400):
        row(members, in_new_process(MEMORY, members, OFFLENS_WORKERS="1"))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["jax", "d3rlpy", "whole", "algorithms", "shapes", "memory"]:
        print(f"\n## {part}")
        globals()[part]()
    workers.stop_workers()
