"""The GPU path. `make gpu-check` runs these; without a GPU they are skipped."""

import pytest
import torch
from kernel_kit import SHAPES, assert_matches_plain_pytorch
from offlens.learning.layers import Kernels

import offlens
from offlens._util.layout import dataset_path
from offlens.collection.collecting import collect
from offlens.collection.config import Collection, OnlineConfig, SchemeConfig
from offlens.envs.catalogue import named_environment
from offlens.policies.matching import describe_env
from training_kit import VARIANTS, make_learner, noise_dataset

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_kernels(dtype):
    for sizes, batch in SHAPES:
        assert_matches_plain_pytorch(Kernels(), sizes, batch, dtype, "cuda")


@pytest.mark.parametrize("kernels", ["torch", "compiled", "triton"])
def test_a_replayed_graph_does_what_the_plain_update_does(kernels, monkeypatch):
    for key, kind in VARIANTS:
        arguments = key, [noise_dataset(kind)] * 2, [0, 1], {"learning_rate": [1e-3, 1e-4]}, "cuda"
        graphed = make_learner(*arguments, kernels=kernels)
        with monkeypatch.context() as patch:
            patch.setattr("offlens.learning.learner.Replayed", lambda function: function)
            plain = make_learner(*arguments, kernels=kernels)
        graphed.advance(150)
        plain.advance(150)
        torch.testing.assert_close(graphed.weights(), plain.weights(), atol=1e-4, rtol=0)


def test_collecting_and_training_learn_cartpole(tmp_path, monkeypatch):
    monkeypatch.setenv("OFFLENS_DEVICE", "cuda")
    monkeypatch.setenv("OFFLENS_WORKERS", "2")
    spec = named_environment("cartpole").spec
    online = OnlineConfig(
        hidden=(64, 64),
        copies=8,
        steps_per_update=8,
        batch_size=128,
        learning_rate=0.002,
        evaluations=5,
    )
    plan = Collection(
        name="test",
        env=spec,
        encoding=describe_env(spec)[0],
        discount=0.95,
        steps=20_000,
        run_seeds=(0, 1),
        online=online,
        schemes=SchemeConfig(),
    )
    assert all(agent["learned"] for agent in collect(plan, tmp_path))
    policy = offlens.train(dataset_path(tmp_path, 0, "replay"), "cql", env="cartpole", updates=5000)
    assert max(policy.member.curve) > 100
