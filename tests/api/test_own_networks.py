"""A user's own module or Algorithm object is trained, stored and exported as ours are."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from torch import nn

import offlens
from measured import offlens_command  # noqa: F401
from offlens import Dataset, InputError
from offlens.algorithms import dqn
from offlens.algorithms.parts.discrete import pick
from offlens.learning.network import NetworkSpec

QUICK = {"updates": 300, "evaluations": 1, "learning_rate": 0.01}
STATES = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]], np.float32)
BEST = [0, 1, 1, 0]


def bandit(states=STATES, best=BEST):
    """Each state with each action, of which the best pays."""
    actions = np.tile([0, 1], len(states))
    rewards = actions == np.repeat(best, 2)
    return Dataset.from_arrays(
        states.repeat(2, 0), actions, rewards, terminals=np.ones(len(actions))
    )


class Residual(nn.Module):
    def __init__(self, inputs, outputs, width=32):
        super().__init__()
        self.first, self.last = nn.Linear(inputs, width), nn.Linear(width, outputs)
        self.block = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Dropout(0.1)
        )

    def forward(self, inputs):
        hidden = self.first(inputs.view(len(inputs), -1)).tanh()
        return self.last(hidden + self.block(hidden))


def ensemble_loss(networks, batch, options):
    values = networks["q"](batch.observations)
    logged = pick(values, batch.actions[:, None].expand(values.shape[:3]))
    error = (logged - batch.rewards[:, None]).square().mean((1, 2))
    return {"error": error, "shrinkage": 1e-3 * values.square().mean((1, 2, 3))}


ENSEMBLE = replace(
    dqn.DISCRETE,
    networks=lambda inputs, actions, _: {"q": NetworkSpec(inputs, actions, ensemble=5)},
    loss=ensemble_loss,
    act=lambda networks, inputs, _: networks["q"](inputs).mean(1).softmax(-1),
    name="ensemble",
)


def assert_exports(policy, observations, path):
    policy.export(path)
    session = onnxruntime.InferenceSession(path)
    for batch in (observations[:1], observations):
        actions, chances = session.run(None, {"observations": batch.astype(np.float32)})
        np.testing.assert_array_equal(actions, policy.act(batch))
        np.testing.assert_allclose(chances, policy.probabilities(batch), atol=1e-4)


@pytest.mark.parametrize(
    ("algorithm", "given", "needed"),
    [("rem", {"module": Residual}, {"module": Residual}), (ENSEMBLE, {}, {"algorithm": ENSEMBLE})],
)
def test_own_code_is_trained_stored_and_exported(algorithm, given, needed, tmp_path, capsys):
    out = tmp_path / "model"
    trained = offlens.train(bandit(), algorithm, out=out, seeds=2, hidden=[16], **given, **QUICK)
    assert "slower" not in capsys.readouterr().err
    loaded = offlens.load_policy(out, **needed)
    assert trained.act(STATES).tolist() == loaded.act(STATES).tolist() == BEST
    assert_exports(loaded, STATES, tmp_path / "policy.onnx")
    with pytest.raises(InputError, match=rf"load_policy\(path, {next(iter(needed))}=\.\.\.\)"):
        offlens.load_policy(out)


def test_other_code_than_a_model_was_trained_with_is_refused(tmp_path):
    offlens.train(bandit(), "dqn", out=tmp_path / "own", module=Residual, updates=1, evaluations=1)
    with pytest.raises(InputError, match="not those of this Residual"):
        offlens.load_policy(tmp_path / "own", module=lambda *sizes: Residual(*sizes, width=8))
    offlens.train(bandit(), "dqn", out=tmp_path / "ours", updates=1, evaluations=1)
    with pytest.raises(InputError, match="not trained with your own module"):
        offlens.load_policy(tmp_path / "ours", module=Residual)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"module": Residual(2, 2)}, "a class or function"),
        ({"updtes": 5}, "did you mean updates"),
        ({"learning_rat": 5}, "did you mean learning_rate"),
        ({"learning_rate": 1, "options": {"learning_rate": 2}}, "both as a keyword and in options"),
        ({"networks": {"q": {"dropout": [0.1, 0.2]}}}, "only the rate can be swept"),
    ],
)
def test_a_wrong_keyword_is_named(keywords, message):
    with pytest.raises(InputError, match=message):
        offlens.train(bandit(), "dqn", **keywords)


SCRIPT = """
import numpy as np, offlens
from torch import nn

class Mine(nn.Linear):
    pass

data = offlens.Dataset.from_arrays(np.eye(2), [1, 0], horizon=2)
policy = offlens.train(data, "bc", module=Mine, seeds=2, updates=200, learning_rate=0.1)
print(policy.act(np.eye(2)))
"""


def test_a_scripts_module_reaches_the_workers(monkeypatch):
    monkeypatch.setenv("OFFLENS_WORKERS", "2")
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.stdout == "[1 0]\n", done.stderr


@pytest.mark.parametrize(
    ("shape", "encoder"), [((84, 84), "auto"), ((4, 84, 84), "auto"), ((10, 10, 3), "conv")]
)
def test_a_convolution_learns_where_a_spot_is(shape, encoder, tmp_path):
    frames = np.random.default_rng(0).integers(0, 30, (8, *shape), np.uint8)
    rows = frames if shape[0] > 4 else frames.swapaxes(1, 2)
    rows[:4, : rows.shape[1] // 3] += 200
    best = [1] * 4 + [0] * 4
    training = {"hidden": [16], "batch_size": 16, "updates": 60, "evaluations": 1}
    policy = offlens.train(bandit(frames, best), "dqn", encoder=encoder, **training)
    assert "q.body.encoder.layers.0.weight" in policy.stack.tensors
    assert policy.act(frames).tolist() == best
    assert_exports(policy, frames, tmp_path / "policy.onnx")


def test_a_critic_sees_frames_and_the_action():
    rng = np.random.default_rng(0)
    actions, frames = rng.uniform(-1, 1, (200, 1)), np.zeros((200, 36, 36), np.uint8)
    data = Dataset.from_arrays(frames, actions, -abs(actions[:, 0] - 0.6), terminals=np.ones(200))
    policy = offlens.train(data, "iql", hidden=[16], batch_size=32, target_rate=0.1, **QUICK)
    assert policy.act(frames[0])[0] > 0.25


def test_the_command_sets_each_networks_options(offlens_command):  # noqa: F811
    bandit().save("log.parquet")
    settings = "activation=tanh layer_norm=true dropout=0.1 evaluations=1 networks.policy.hidden=7"
    settings += " networks.policy.learning_rate=0.1,0.2"
    line = "train log.parquet --algorithm bcq --hidden 5 --updates 20 --out model"
    status, _, error = offlens_command(*line.split(), *(f"--set={own}" for own in settings.split()))
    assert status == 0, error
    policy = offlens.load_policy("model", setting="policy.learning_rate=0.2")
    widths = [
        policy.stack.tensors[f"{name}.body.norm0.weight"].shape[1] for name in ("q", "policy")
    ]
    assert widths == [5, 7]
    assert_exports(policy, STATES, "policy.onnx")
