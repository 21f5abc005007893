"""Exported policies, run in onnxruntime against the PyTorch ones."""

import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

import offlens
from measured import offlens_command  # noqa: F401
from offlens import Dataset
from offlens.learning.features import Encoding
from offlens.policies.onnx import needed_input_type
from offlens.policies.policy import Policy
from offlens.training.population import TrainingSet, train_population
from training_kit import VARIANTS, make_job, noise_dataset

SMALL = {"hidden": [16], "updates": 3, "evaluations": 1}


def run(path, observations):
    session = onnxruntime.InferenceSession(path)
    dtype = {"tensor(float)": np.float32, "tensor(double)": np.float64}[
        session.get_inputs()[0].type
    ]
    return session.run(None, {"observations": observations.astype(dtype)})


def assert_agrees(policy, path, observations):
    policy.export(path, force=True)
    assert len(np.unique(policy.act(observations))) > 1, "a constant policy would prove little"
    for batch in (observations, observations[:1]):
        actions, *chances = run(path, batch)
        if chances:
            assert actions.tolist() == policy.act(batch).tolist()
            np.testing.assert_allclose(chances[0], policy.probabilities(batch), atol=1e-5)
        else:
            spans = np.subtract(policy.stack.space.high, policy.stack.space.low)
            np.testing.assert_allclose((actions - policy.act(batch)) / spans, 0, atol=1e-5)


@pytest.mark.parametrize(("key", "kind"), VARIANTS)
def test_each_algorithm(key, kind, tmp_path):
    dataset = noise_dataset(kind)
    assert_agrees(offlens.train(dataset, key, **SMALL), tmp_path / "p.onnx", dataset.observations)


@pytest.mark.parametrize(
    ("kind", "shape", "categories", "levels"),
    [
        ("raw", (3, 3, 2), (), 3),
        ("standardised", (3, 3, 2), (), 2),
        ("one_hot", (1,), (0, 1, 2, 3, 4, 5), 6),
        ("grid_objects", (3, 3, 3), (2, 8, 9), 11),
        ("grid_ids", (3, 3, 3), (), 11),
        ("top_channel", (3, 3, 4), (), 2),
    ],
)
def test_each_encoding(kind, shape, categories, levels, tmp_path):
    images = np.random.default_rng(0).integers(levels, size=(200, *shape))
    images = images.astype(bool if levels == 2 else np.uint8)
    dataset = replace(noise_dataset(), observations=images, final_observations=images[:20])
    encoding = Encoding(kind=kind, shape=shape, categories=categories)
    job = make_job("bc", dataset, **SMALL).model_copy(update={"encoding": encoding})
    model = train_population(job, [TrainingSet("images", 0, 0, dataset)], "")
    policy = Policy(model.card, model.card.members[0], model.best)
    assert_agrees(policy, tmp_path / "p.onnx", images)


@pytest.mark.parametrize(
    "actions",
    [
        lambda x: np.where(x > 0, "öffnen", "wait"),
        lambda x: np.where(x > 0, 7, -2),
        lambda x: 50 + 50 * np.tanh(x)[:, None],
    ],
    ids=["words", "numbers", "range"],
)
def test_own_actions_from_features_near_a_billion(actions, tmp_path):
    noise = np.random.default_rng(0).normal(size=(200, 2))
    observations = noise + np.array([1e9, 0])
    dataset = Dataset.from_arrays(observations, actions(noise[:, 0]), horizon=10)
    policy = offlens.train(dataset, "bc", **SMALL)
    assert needed_input_type(policy.stack) == "float64"
    assert_agrees(policy, tmp_path / "p.onnx", observations)


def test_the_command_picks_a_policy_and_keeps_files_safe(offlens_command, tmp_path):  # noqa: F811
    dataset = noise_dataset()
    offlens.train(dataset, "bc", out="model", seeds=2, **SMALL)
    status, out, _ = offlens_command("export", "model", "p.onnx", "--seed", 1)
    assert status == 0 and "seed 1" in out and "float32 [batch, 5]" in out
    expected = offlens.load_policy("model", seed=1).probabilities(dataset.observations)
    np.testing.assert_allclose(run("p.onnx", dataset.observations)[1], expected, atol=1e-5)
    facts = onnxruntime.InferenceSession("p.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(facts["action_space"]) == {"values": [0, 1, 2]}
    written = (tmp_path / "p.onnx").read_bytes()
    assert b".py" not in written

    for arguments, cause in [
        (["model", "p.onnx"], "already exists"),
        (["model", "model", "--force"], "is a folder"),
        (["model", "model/model.json", "--force"], "which is being read"),
        (["model", "q.onnx", "--seed", 5], "no policy with seed 5"),
        ([".", "q.onnx"], "not an offlens model"),
    ]:
        status, _, error = offlens_command("export", *arguments)
        assert status == 2 and cause in error
    assert (tmp_path / "p.onnx").read_bytes() == written
