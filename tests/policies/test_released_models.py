"""Models that release 0.1 wrote: every kind of network, action and input encoding.

expected.json holds what that release gave for six observations. A critic was asked about the
action (0.5, 0.5), and SAC's temperature about the input 0.
"""

import numpy as np
import pytest
import torch

import offlens
from hazard_kit import FIXTURES
from offlens._util.files import read_json
from offlens.learning.features import as_tensor, rescale
from study_kit import documented_algorithm

MODELS = FIXTURES / "models-v1"
EXPECTED = read_json(MODELS / "expected.json")


def outputs(policy, observations, name):
    actor = policy.stack.actor()
    features = actor.encoding.features(as_tensor(observations[None]))
    inputs = rescale(features, actor.shift, actor.scale)
    if name == "temperature":
        inputs = inputs[..., :1] * 0
    elif name in ("q1", "q2") and "low" in policy.card.action_space:
        inputs = torch.cat([inputs, torch.full((1, len(observations), 2), 0.5)], -1)
    return actor.networks[name](inputs)[0]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_released_model_gives_the_same_actions_and_values(name, tmp_path, monkeypatch):
    documented_algorithm(tmp_path)
    monkeypatch.chdir(tmp_path)
    observations = np.array(EXPECTED[name]["observations"])
    for expected in EXPECTED[name]["policies"]:
        policy = offlens.load_policy(MODELS / name, **expected["choice"])
        if "probabilities" in expected:
            assert policy.act(observations).tolist() == expected["actions"]
            found = policy.probabilities(observations)
            np.testing.assert_allclose(found, expected["probabilities"], atol=1e-4)
        else:
            np.testing.assert_allclose(policy.act(observations), expected["actions"], atol=1e-4)
        for network, values in expected["values"].items():
            found = outputs(policy, observations, network)
            np.testing.assert_allclose(found, values, atol=1e-4, rtol=1e-5)
