"""Compiled training, held to the plain kernels."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from offlens import Dataset
from offlens.algorithms import dqn
from offlens.learning.compiled import CompiledKernels, rough_exp
from training_kit import VARIANTS, make_learner, noise_dataset


@pytest.fixture(autouse=True)
def refusals(monkeypatch):
    """A failure to compile is only a note, after which a test would compare plain with plain."""
    reasons = []
    monkeypatch.setattr("offlens.learning.compiled._say_once", reasons.append)
    yield reasons
    assert not reasons


def assert_learns_the_same(key, data, tolerance=1e-3, **training):
    """Past the first block of random draws and several target copies."""
    arguments = key, [data] * 2, [0, 1], {"learning_rate": [1e-3, 1e-4]}
    plain, compiled = (
        make_learner(*arguments, kernels=name, target_period=30, **training)
        for name in ("torch", "compiled")
    )
    before = plain.weights()
    plain.advance(110)
    compiled.advance(110)
    for name, expected in plain.weights().items():
        error, change = compiled.weights()[name] - expected, expected - before[name]
        assert error.norm() <= tolerance * change.norm(), name


@pytest.mark.parametrize(("key", "kind"), VARIANTS)
def test_a_record_does_what_the_algorithm_does(key, kind, monkeypatch):
    monkeypatch.setattr("torch._inductor.standalone_compile", lambda record, *_, **__: record)
    assert_learns_the_same(key, noise_dataset(kind))


@pytest.mark.parametrize(("key", "kind"), [("qrdqn", "discrete"), ("cql_sac", "continuous")])
def test_compiled_code_does_what_the_algorithm_does(key, kind):
    assert_learns_the_same(key, noise_dataset(kind), hidden=(17, 9), batch_size=19)


def test_the_rough_exponential_is_finer_than_bfloat16():
    powers = -torch.logspace(-6, 30, 10_000)
    torch.testing.assert_close(rough_exp(powers) - 1, powers.expm1(), rtol=2**-12, atol=2e-6)


def images():
    rng = np.random.default_rng(0)
    pixels = rng.random((200, 3, 3, 3)) < 0.3
    return Dataset.from_arrays(pixels, rng.integers(0, 3, 200), rng.normal(size=200), horizon=10)


def test_packed_images_in_bfloat16():
    assert_learns_the_same("dqn", images(), 0.15, precision="bfloat16")


def test_a_restored_learner_goes_on_to_the_same_bytes():
    first, second = (
        make_learner("dqn", [images()] * 2, [0, 1], kernels="compiled", precision="bfloat16")
        for _ in range(2)
    )
    first.advance(133)
    second.restore(first.state())
    first.advance(90)
    second.advance(90)
    torch.testing.assert_close(second.weights(), first.weights(), atol=0, rtol=0)


@pytest.mark.parametrize(("updates", "compiled"), [(9_999, False), (10_000, True)])
def test_only_a_long_run_is_compiled_by_default(updates, compiled):
    learner = make_learner("dqn", [noise_dataset()], [0], updates=updates)
    assert isinstance(learner.networks["q"].kernels, CompiledKernels) == compiled


def test_a_loss_that_reads_a_value_runs_uncompiled(monkeypatch, refusals):
    def loss(networks, batch, options):
        return dqn.loss(networks, batch, options) * (1 + (batch.rewards.mean().item() > 0))

    monkeypatch.setattr(dqn, "DISCRETE", replace(dqn.DISCRETE, loss=loss))
    assert_learns_the_same("dqn", noise_dataset(), tolerance=0)
    assert "value" in refusals.pop()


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
        "TORCHINDUCTOR_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    command = [sys.executable, "-c", WITHOUT_A_COMPILER]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "training runs uncompiled" in done.stderr
    assert "C++ compiler" in done.stderr
