"""Training on a GPU: on the stand-in everywhere, and on a real one under `make gpu-check`."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import _disable_current_modes

from offlens import Dataset
from offlens._util import workers
from offlens.collection.online import learn_online
from offlens.envs.making import EnvSpec, Registration
from offlens.learning.backend import updates
from offlens.training.population import TrainingSet, train_population
from stand_in_gpu import stand_in_gpu
from training_kit import (
    VARIANTS,
    OneStep,
    make_collection,
    make_job,
    make_learner,
    noise_dataset,
    plain_updates,
)

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
both_forms = pytest.mark.parametrize("kernels", ["auto", "torch"])


@pytest.fixture(autouse=True, params=["stand_in", pytest.param("real", marks=needs_gpu)])
def plain_device(request, monkeypatch):
    """Where the plain update gets the GPU's random numbers. The stand-in's are the host's."""
    refusals = []  # After one, a test would compare plain with plain.
    monkeypatch.setattr(updates, "_say_once", lambda *words: refusals.append(words))
    monkeypatch.setattr("offlens.learning.random._AHEAD", 4)
    monkeypatch.setenv("OFFLENS_DEVICE", "cuda")
    if request.param == "real":
        yield "cuda"
    else:
        with stand_in_gpu():
            yield "cpu"
    assert not refusals


def assert_learns_the_same(plain_device, key, data, tolerance=0.01, **training):
    """Past a block of random draws and a target copy, with a rate per member."""
    arguments = key, [data] * 2, [0, 1], {"learning_rate": [1e-3, 1e-4]}
    # A smooth activation, so that rounding cannot send the two apart at a kink.
    training = {"updates": 2000, "target_period": 3, "activation": "elu", "hidden": (9,)} | training
    with plain_updates(), _disable_current_modes():  # The stand-in would only slow it.
        plain = make_learner(*arguments, plain_device, **training | {"kernels": "torch"})
        before = plain.weights()
        plain.advance(6)
    with make_learner(*arguments, "cuda", **training) as fast:
        fast.advance(6)
    found = fast.weights()
    for name, expected in plain.weights().items():
        error, change = (found[name] - expected).float(), (expected - before[name]).float()
        assert error.norm() <= tolerance * change.norm(), name


def pictures(dtype):
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 2 if dtype is bool else 256, (200, 4, 4, 3)).astype(dtype)
    return Dataset.from_arrays(pixels, rng.integers(0, 3, 200), rng.normal(size=200), horizon=10)


def own_module(inputs, outputs):
    layers = nn.Linear(inputs, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.2)
    return nn.Sequential(*layers, nn.Linear(8, outputs))


EVERY_OPTION = {
    "layer_norm": True,
    "dropout": 0.1,
    "weight_decay": 0.1,
    "max_gradient_norm": 0.5,
    "schedule": "cosine",
}
CASES = {
    "options": (noise_dataset, EVERY_OPTION),
    "tf32": (noise_dataset, {"precision": "tf32", "tolerance": 0.2}),
    "bytes": (lambda: pictures(np.uint8), {"encoder": "conv"}),
    "bits": (lambda: pictures(bool), {"encoder": "conv", "precision": "auto", "tolerance": 0.2}),
    "module": (noise_dataset, {"module": own_module}),
}


@both_forms
@pytest.mark.parametrize("case", CASES)
def test_a_graph_follows_the_options(plain_device, case, kernels):
    data, training = CASES[case]
    assert_learns_the_same(plain_device, "dqn", data(), kernels=kernels, **training)


@pytest.mark.parametrize("kernels", ["compiled", "torch", "triton"])
def test_a_graph_follows_a_schedule(plain_device, kernels):
    training = {"kernels": kernels, "schedule": "linear", "updates": 11}
    assert_learns_the_same(plain_device, "dqn", noise_dataset(), **training)


@both_forms
def test_a_restored_learner_goes_on_to_the_same_bytes(kernels):
    arguments = "dqn", [noise_dataset()], [0], None, "cuda"
    first, second = (make_learner(*arguments, kernels=kernels, updates=2000) for _ in range(2))
    with first, second:
        first.advance(3)
        state = first.state()
        second.restore(state | {"tensors": [own.cpu() for own in state["tensors"]]})
        first.advance(4)
        second.advance(4)
    torch.testing.assert_close(second.weights(), first.weights(), atol=0, rtol=0)


@pytest.mark.parametrize("env", ["CartPole-v1", "Aim-v0"])
def test_an_online_agent_sees_new_steps_through_its_graph(plain_device, env):
    plan = make_collection(EnvSpec(id=env), 80, warm_up=32, batch_size=16, activation="elu")
    plan = plan.model_copy(update={"encoding": plan.encoding.model_copy(update={"kind": "raw"})})
    with plain_updates():
        plain = learn_online(plan, [0], torch.device(plain_device), None)
    fast = learn_online(plan, [0], torch.device("cuda"), None)
    torch.testing.assert_close(fast.last.tensors, plain.last.tensors, atol=1e-3, rtol=0)


def test_workers_score_in_an_environment_that_the_caller_registered(monkeypatch, request):
    class PaysSeven(OneStep):
        def pay(self, action):
            return 7

    monkeypatch.setenv("OFFLENS_WORKERS", "2")
    request.addfinalizer(workers.stop_workers)
    monkeypatch.setitem(gym.registry, "Seven-v0", Registration("Seven-v0", PaysSeven))
    data = Dataset.from_arrays(np.zeros((8, 1)), np.arange(8) % 2, np.ones(8), horizon=1)
    job = make_job("bc", data, updates=12, evaluations=2)
    job = job.model_copy(update={"env": EnvSpec(id="Seven-v0")})
    [member] = train_population(job, [TrainingSet("test", 0, 0, data)], "bc").card.members
    assert member.curve == (7, 7)


@both_forms
@pytest.mark.parametrize(("key", "kind"), VARIANTS)
def test_a_graph_does_what_the_algorithm_does(plain_device, key, kind, kernels):
    assert_learns_the_same(plain_device, key, noise_dataset(kind), kernels=kernels)
