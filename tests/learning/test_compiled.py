"""Recorded and compiled updates, held to the plain one."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from offlens import Dataset
from offlens.algorithms import dqn
from offlens.learning.backend import updates
from offlens.learning.backend.devices import CPU, choose_kernels, fast_products
from offlens.learning.backend.rewrites import rough_exp
from offlens.learning.config import NetworkConfig
from training_kit import VARIANTS, make_learner, noise_dataset, plain_updates

EVERY_OPTION = {
    "activation": "selu",
    "layer_norm": True,
    "dropout": 0.1,
    "schedule": "cosine",
    "weight_decay": 0.1,
    "max_gradient_norm": 0.5,
    "updates": 200,
}


@pytest.fixture(autouse=True)
def refusals(monkeypatch):
    """A failure is only a note, after which a test would compare plain with plain."""
    reasons = []
    monkeypatch.setattr(updates, "_say_once", lambda *words: reasons.append(": ".join(words)))
    yield reasons
    assert not reasons


def assert_learns_the_same(key, data, kernels, tolerance=1e-3, **training):
    """Past the first block of random draws and several target copies."""
    arguments = key, [data] * 2, [0, 1], {"learning_rate": [1e-3, 1e-4]}
    # A smooth activation, so that rounding cannot send the two apart at a kink.
    training = {"kernels": kernels, "target_period": 30, "activation": "elu"} | training
    plain, fast = (make_learner(*arguments, **training) for _ in range(2))
    before = plain.weights()
    with plain_updates():
        plain.advance(110)
    fast.advance(110)
    for name, expected in plain.weights().items():
        error, change = fast.weights()[name] - expected, expected - before[name]
        assert error.norm() <= tolerance * change.norm(), name


@pytest.mark.parametrize("kernels", ["torch", "compiled"])
@pytest.mark.parametrize(("key", "kind"), VARIANTS)
def test_a_record_does_what_the_algorithm_does(key, kind, kernels, monkeypatch):
    monkeypatch.setattr("torch._inductor.standalone_compile", lambda record, *_, **__: record)
    assert_learns_the_same(key, noise_dataset(kind), kernels)


@pytest.mark.parametrize("kernels", ["torch", "compiled"])
@pytest.mark.parametrize(
    ("key", "kind", "training"),
    [("qrdqn", "discrete", EVERY_OPTION), ("cql_sac", "continuous", {})],
)
def test_compiled_code_does_what_the_algorithm_does(key, kind, training, kernels):
    shape = {"hidden": (17, 9), "batch_size": 19}
    assert_learns_the_same(key, noise_dataset(kind), kernels, **shape, **training)


def test_the_rough_exponential_is_finer_than_bfloat16():
    powers = -torch.logspace(-6, 30, 10_000)
    torch.testing.assert_close(rough_exp(powers) - 1, powers.expm1(), rtol=2**-12, atol=2e-6)


@pytest.mark.parametrize("size", [8, 64, 300])
def test_fast_products_keep_every_bit_of_float32(size):
    fine = torch.rand(3, size, size, generator=torch.Generator().manual_seed(0))
    identity, before = torch.eye(size).repeat(3, 1, 1), torch.backends.mkldnn.matmul.fp32_precision
    with fast_products("float32", 10**9):
        assert torch.equal(torch.bmm(fine, identity), fine)
        assert torch.equal(torch.baddbmm(torch.zeros(1), identity, fine.mT), fine.mT)
        assert torch.equal(fine[0] @ identity[0], fine[0])
    assert torch.backends.mkldnn.matmul.fp32_precision == before


def images():
    rng = np.random.default_rng(0)
    pixels = rng.random((200, 4, 4, 3)) < 0.3
    return Dataset.from_arrays(pixels, rng.integers(0, 3, 200), rng.normal(size=200), horizon=10)


@pytest.mark.parametrize("kernels", ["torch", "compiled"])
def test_packed_images_in_bfloat16(kernels):
    assert_learns_the_same("dqn", images(), kernels, 0.15, precision="bfloat16", encoder="conv")


def test_a_restored_learner_goes_on_to_the_same_bytes():
    training = {"kernels": "compiled", "precision": "bfloat16", "encoder": "conv"}
    first, second = (
        make_learner("dqn", [images()] * 2, [0, 1], activation="elu", **training) for _ in range(2)
    )
    first.advance(133)
    second.restore(first.state())
    first.advance(90)
    second.advance(90)
    torch.testing.assert_close(second.weights(), first.weights(), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("weights", "updates", "kernels"),
    [(5000, 20_000, "torch"), (5000, 500_000, "compiled"), (1_000_000, 20_000, "compiled")],
)
def test_only_much_work_is_compiled_by_default(weights, updates, kernels):
    assert choose_kernels(NetworkConfig(), CPU, 128 * weights, updates) == kernels


@pytest.mark.parametrize(
    ("read", "reason"),
    [
        (lambda rewards: rewards.mean().item(), "reads a tensor's value"),
        (lambda rewards: rewards[rewards > 0].sum(), "reads a tensor's value"),
        (lambda rewards: float(rewards.numpy()[0, 0]), "does not match"),
    ],
)
def test_a_loss_that_reads_a_value_runs_as_it_is(monkeypatch, refusals, read, reason):
    def loss(networks, batch, options):
        return dqn.loss(networks, batch, options) * read(batch.rewards)

    monkeypatch.setattr(dqn, "DISCRETE", replace(dqn.DISCRETE, loss=loss))
    assert_learns_the_same("dqn", noise_dataset(), "torch", tolerance=0)
    assert reason in refusals.pop()


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_compiled_code_that_does_something_else_is_not_used(monkeypatch, refusals, precision):
    def miscompile(record, *_, **__):
        for node in record.graph.find_nodes(op="call_function", target=torch.ops.aten.sub_.Tensor):
            node.target = torch.ops.aten.add_.Tensor
        record.recompile()
        return record

    monkeypatch.setattr("torch._inductor.standalone_compile", miscompile)
    assert_learns_the_same("bc", noise_dataset(), "compiled", 0.15, precision=precision)
    assert refusals.pop() == "uncompiled: the faster update does not match the plain one"


WITHOUT_A_COMPILER = """
import torch
from training_kit import make_learner, noise_dataset
both = [make_learner("dqn", [noise_dataset()], [0], kernels=own) for own in ("torch", "compiled")]
for learner in both:
    learner.advance(20)
torch.testing.assert_close(both[0].weights(), both[1].weights(), atol=0, rtol=0)
"""


def test_training_needs_no_compiler(tmp_path):
    env = os.environ | {
        "CXX": str(tmp_path / "missing"),
        "XDG_CACHE_HOME": str(tmp_path),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    command = [sys.executable, "-c", WITHOUT_A_COMPILER]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "training runs uncompiled" in done.stderr
    assert "C++ compiler" in done.stderr
