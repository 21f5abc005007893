"""What a stage or a command spares itself as it starts."""

import sys

import pytest

from hazard_kit import wait_until
from offlens._util.workers import is_running
from study_kit import dvc, new_study, run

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


WITNESS = """
import os, sys, torch
torch.__dict__.setdefault("stages", []).append(os.environ["DVC_STAGE"])
with open("witness.txt", "a") as file:
    print(os.getppid(), sys.argv[2], *torch.stages, file=file)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_stages_are_forks_of_one_process_that_ends_with_dvc(tmp_path):
    study = new_study(tmp_path, environments={"pole": {"id": "witness:CartPole-v1", "steps": 40}})
    (study / "witness.py").write_text(WITNESS)
    assert "pole: scoring bc" in dvc(study, "repro", "evaluate@pole")
    _, *later = (line.split() for line in (study / "witness.txt").read_text().splitlines())
    # Each has its own arguments and variables, and nothing that an earlier one did.
    assert [own[1:] for own in later] == [
        ["collect", "collect@pole"],
        ["train", "train@pole-bc"],
        ["evaluate", "evaluate@pole"],
    ]
    [parent] = {int(own[0]) for own in later}
    wait_until(lambda: not is_running(parent), seconds=20)

    (study / "witness.py").write_text("import sys\nassert sys.argv[2] != 'collect', 'broken'")
    output = dvc(study, "repro", "collect@pole", status=255)
    assert "AssertionError('broken')" in output and "exited with 2" in output
