"""An environment that a script registers works in worker processes, or is refused at once."""

import sys

import gymnasium
import numpy as np
import pytest

from offlens.envs.making import EnvSpec
from offlens.envs.rollouts import Behaviour, episode_returns
from study_kit import run

SCRIPT = """
import os, sys, threading, types
from pathlib import Path
import gymnasium, numpy as np
import offlens
from offlens._util import workers
from offlens._util.seeding import Purpose
from offlens.envs.making import EnvSpec
from offlens.evaluation.rollouts import play
from offlens.evaluation.scores import evaluate_in_env
from offlens.policies.model import read_model

class Fair(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, prize=0, lock=None):
        self.prize = prize

    def reset(self, seed=None, options=None):
        return np.zeros(2, np.float32), {}

    def step(self, action):
        return self.reset()[0], self.prize, True, False, {}

log = offlens.Dataset.from_arrays(
    observations=np.random.default_rng(0).random((40, 2), np.float32),
    actions=np.arange(40) % 2,
    rewards=np.ones(40),
    terminals=np.ones(40, bool),
)

def train(env, seeds=2, **more):
    small = {"updates": 2, "hidden": [4], "evaluations": 1, "episodes": 2}
    return offlens.train(log, "bc", env=env, seeds=seeds, **small, **more)
"""
WORKING = """
workers.start_workers()
os.mkdir("later")
os.chdir("later")
os.mkdir("lib")
open("prize.txt", "w").write("3")
open("lib/far.py", "w").write('''
from gymnasium import Env, spaces
class Far(Env):
    observation_space, action_space = spaces.Box(0, 1, (2,)), spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        return self.observation_space.low, {}
    def step(self, action):
        return self.observation_space.low, int(open("prize.txt").read()), True, False, {}
''')
sys.path.append("lib")

for prize, entry_point in enumerate([Fair, "__main__:Fair", "far:Far"], 1):
    gymnasium.register("Fair-v0", entry_point, kwargs={"prize": prize} if prize < 3 else {})
    env = EnvSpec(id="Fair" if prize == 2 else "Fair-v0")
    train(env.id, out=f"model{prize}")
    model = read_model(Path(f"model{prize}"))
    assert [member.curve for member in model.card.members] == [(prize,)] * 2
    played = workers.run_elsewhere(play, model.best, env, [0, 1], Purpose.FRESH, [1, 1])
    assert played.result() == [[prize]] * 2
    assert [row["return_best"] for row in evaluate_in_env(model, env, 2, "")] == [prize] * 2
    print("paid", prize)
"""
REFUSED = """
class Unsendable:
    lock = threading.Lock()

sys.modules["nowhere"] = types.SimpleNamespace(Fair=Fair, __spec__=None)
gymnasium.register("Locked-v0", Fair, kwargs={"lock": Unsendable})
gymnasium.register("Lost-v0", "nowhere:Fair")
train("Locked-v0", seeds=1)  # This needs no worker.
workers.run_all = None  # So that any training fails in another way.
for name in ("Locked-v0", "Lost-v0"):
    try:
        train(name)
    except offlens.InputError as error:
        print(error)
"""


def script(folder, text):
    (folder / "script.py").write_text(SCRIPT + text)
    return run(folder, sys.executable, "script.py", OFFLENS_WORKERS="2")


def test_workers_follow_the_callers_registrations_folder_and_import_path(tmp_path):
    assert script(tmp_path, WORKING).count("paid") == 3


def test_an_environment_that_cannot_be_sent_is_refused_before_training(tmp_path):
    output = script(tmp_path, REFUSED)
    assert "Locked-v0 cannot be sent to a worker process (cannot pickle" in output
    assert "Lost-v0 cannot be sent to a worker process (" in output
    assert "No module named 'nowhere'" in output


@pytest.mark.filterwarnings("ignore:.*Overriding")
def test_registering_again_replaces_the_idle_environments(monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Short-v0", gymnasium.spec("CartPole-v1"))
    left = Behaviour(lambda observations, _: np.zeros(observations.shape[:2], int))
    for limit in (2, 3):
        entry_point = "gymnasium.envs.classic_control:CartPoleEnv"
        gymnasium.register("Short-v0", entry_point, max_episode_steps=limit)
        assert episode_returns(EnvSpec(id="Short-v0"), left, [range(1)]) == [[limit]]
