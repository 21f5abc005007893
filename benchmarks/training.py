"""Training speed beside JAX and d3rlpy, and the cost of each algorithm and of untuned shapes.

    python benchmarks/training.py [peers] [algorithms] [shapes] [memory]

It uses the GPU if there is one. Rates are updates per second, summed over members.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import torch
import workload

from offlens import Dataset, workers
from offlens.agents.fitting import plain_encoding
from offlens.agents.offline import Job, Source, train_population
from offlens.agents.plans import Training, sweep
from offlens.algorithms import algorithm_module
from offlens.datasets.parquet import write_dataset
from offlens.learning.devices import choose_device

HERE = Path(__file__).parent
D3RLPY = HERE.parent / ".venv" / "d3rlpy" / "bin" / "python"
LARGE, SMALL = (256, 256, 256), (64, 64)
ON_GPU = choose_device().type == "cuda"
SCRATCH = tempfile.TemporaryDirectory()
DISCRETE = ["dqn", "bc", "bve", "mce", "qrdqn", "rem", "bcq", "cql", "crr", "iql"]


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
        training=Training(seeds=members, updates=updates, evaluations=1, **training),
        encoding=encoding,
        discount=workload.DISCOUNT,
        env=None,
    )
    start = time.perf_counter()
    train_population(job, [Source("workload", 0, 0, path)], algorithm)
    return time.perf_counter() - start


def offlens_rate(data, algorithm, members, seconds=2.0, **training):
    """Through the function that `offlens train` and the pipeline call.

    A short run's time is taken from a long one's. That leaves out loading and set-up, as the
    peers' figures leave out compilation. The kernels are those of a run of default length.
    """
    training = {"kernels": "torch" if ON_GPU else "compiled"} | training
    seconds_to_train(data, algorithm, members, 5, **training)
    fixed, updates = seconds_to_train(data, algorithm, members, 5, **training), 100
    while (
        spent := seconds_to_train(data, algorithm, members, 5 + updates, **training) - fixed
    ) < seconds:
        updates = int(updates * min(1.3 * seconds / max(spent, 1e-3), 10))
    return members * updates / spent


def peer(python, script, *arguments):
    """In a process of its own, so that its threads and memory are gone afterwards."""
    command = [str(part) for part in (python, HERE / script, *arguments)]
    env = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def row(*cells):
    print(
        "| "
        + " | ".join(f"{cell:,.0f}" if isinstance(cell, float) else str(cell) for cell in cells)
        + " |",
        flush=True,
    )


def peers():
    cases = [(125, LARGE), (25, LARGE), (1, LARGE)] if ON_GPU else [(25, LARGE), (25, SMALL)]
    variants = [{}, {"precision": "float32"}, {"kernels": "torch"}]
    if ON_GPU:
        variants = [{}] + [
            {"precision": "bfloat16", "kernels": name} for name in ("torch", "compiled", "triton")
        ]
    row(
        "members",
        "hidden",
        "peer at its best",
        *(f"offlens {own or 'default'}" for own in variants),
    )

    def compare(members, hidden, name, theirs):
        ours = [offlens_rate(stored(), "dqn", members, 4, hidden=hidden, **own) for own in variants]
        row(
            members,
            hidden,
            f"{name} {theirs:,.0f}",
            *(f"{rate:,.0f} ({rate / theirs:.2f}x)" for rate in ours),
        )

    for members, hidden in cases:
        widths = ",".join(map(str, hidden))
        rates = [
            peer(sys.executable, "peer_jax.py", members, widths, own)
            for own in ("float32", "bfloat16")
        ]
        compare(members, hidden, "JAX", max(rates))
    for hidden in (LARGE, SMALL):
        # d3rlpy compiles on a GPU only.
        tries = (
            [(1, "compile"), (1, "eager")]
            if ON_GPU
            else [(1, "eager"), (workers.worker_count(), "eager")]
        )
        device, widths = choose_device().type, ",".join(map(str, hidden))
        compare(
            1,
            hidden,
            "d3rlpy",
            max(peer(D3RLPY, "peer_d3rlpy.py", "dqn", widths, device, *own) for own in tries),
        )


def work(algorithm, hidden):
    """Multiply-adds per sampled row, and parameters that Adam moves, from a real update."""
    from torch.utils.flop_counter import FlopCounterMode

    from offlens.agents.model import Member
    from offlens.agents.offline import assemble

    dataset = Dataset.from_arrays(**workload.arrays(1000))
    [setting], training = sweep(algorithm, {}), Training(hidden=hidden, kernels="torch")
    job = Job(
        algorithm=algorithm,
        settings=[setting],
        training=training,
        encoding=plain_encoding(dataset),
        discount=0.99,
        env=None,
    )
    member = Member(dataset="", run=0, seed=0, setting=setting, stream=0)
    learner, _ = assemble(job, torch.device("cpu"), [member], [dataset])
    with FlopCounterMode(display=False) as counter:
        learner.advance(1)
    return counter.get_total_flops(), sum(own.numel() for own in learner.weights().values())


def algorithms():
    """The prediction scales dqn's time by the larger of two ratios to dqn: matrix arithmetic,
    and parameters, which stand for memory traffic."""
    members = 125 if ON_GPU else 24
    row(
        "algorithm",
        "rate",
        "time / dqn's",
        "arithmetic / dqn's",
        "parameters / dqn's",
        "time / predicted",
    )
    rates = {
        key: offlens_rate(stored(rows=200_000), key, members, hidden=LARGE) for key in DISCRETE
    }
    for key, rate in rates.items():
        ratios = [
            own / base for own, base in zip(work(key, LARGE), work("dqn", LARGE), strict=True)
        ]
        took = rates["dqn"] / rate
        row(key, rate, *(f"{ratio:.2f}" for ratio in (took, *ratios, took / max(ratios))))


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
            offlens_rate(data, algorithm, members, 1, hidden=hidden, batch_size=batch),
        )


MEMORY = """
import sys, torch, training
training.seconds_to_train(training.stored(rows=100_000), "dqn", int(sys.argv[1]), 10)
# Not getrusage, whose peak starts from that of the process that launched this one.
host = 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
print((torch.cuda.max_memory_allocated() if training.ON_GPU else host) / 1e6)
"""


def memory():
    row("members of 3 x 256", "peak MB" + " on the GPU" * ON_GPU)
    for members in (1, 100, 200, 400):
        command, env = (
            [sys.executable, "-c", MEMORY, str(members)],
            os.environ | {"OFFLENS_WORKERS": "1"},
        )
        row(
            members,
            float(
                subprocess.run(command, cwd=HERE, env=env, capture_output=True, check=True).stdout
            ),
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["peers", "algorithms", "shapes", "memory"]:
        print(f"\n## {part}")
        globals()[part]()
    workers.stop_workers()
