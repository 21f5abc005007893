"""What a stage or a command spares itself as it starts."""

import sys

import pytest

from study_kit import run

DRAWING = """
import sys
from offlens.envs.making import EnvSpec, make_env
env = make_env(EnvSpec(id="MinAtar/Breakout-v0", kwargs={"render_mode": "rgb_array"}))
make_env(EnvSpec(id="MiniGrid-LavaGapS7-v0"))
assert not {"matplotlib", "seaborn", "networkx"} & sys.modules.keys()
env.reset(seed=0)
import matplotlib.pyplot
print(env.render().shape, matplotlib.pyplot.figure().number)
"""
FORKING = """
import os, sys, threading
from offlens._util import workers

def state():
    import numpy, torch
    rows = numpy.random.default_rng(0).random((2, 100_000))
    return torch.get_num_threads(), float(rows[0] @ rows[1]), numpy.random.random()

if sys.argv[1] == "threaded":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
sys.inherited = True
if sys.argv[1] != "spawned":
    workers.fork_workers()
print(workers.run_elsewhere(lambda: hasattr(__import__("sys"), "inherited")).result())
there, here = workers.run_elsewhere(state).result(), state()
assert there[2] != here[2]
print(there[:2], here[:2])
"""


def test_drawing_libraries_load_only_when_something_draws(tmp_path):
    output = run(tmp_path, sys.executable, "-c", DRAWING, MPLBACKEND="agg")
    assert output.splitlines()[-1] == "(10, 10, 3) 1"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_workers_are_forked_only_without_threads_and_compute_as_spawned_ones_do(tmp_path):
    forked, threaded, spawned = (
        run(
            tmp_path, sys.executable, "-c", FORKING, how, OFFLENS_WORKERS="2", OMP_NUM_THREADS="2"
        ).splitlines()
        for how in ("forked", "threaded", "spawned")
    )
    assert [forked[0], threaded[0], spawned[0]] == ["True", "False", "False"]
    assert forked[1:] == spawned[1:]


@pytest.mark.parametrize("stage", ["measure", "report", "ingest"])
def test_a_stage_that_trains_nothing_imports_no_torch(tmp_path, stage):
    modules = f"sys, offlens.study.runner, offlens.study.stages.{stage}"
    code = f"import {modules}; print('torch' in sys.modules)"
    assert run(tmp_path, sys.executable, "-c", code) == "False\n"
