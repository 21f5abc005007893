import weakref

import numpy as np
import pytest
import torch

from offlens import Dataset
from offlens.training import population as offline
from offlens.training.population import TrainingSet, train_population
from training_kit import VARIANTS, make_job, make_learner, noise_dataset


@pytest.mark.parametrize(("key", "kind"), VARIANTS)
def test_a_member_learns_what_it_would_alone(key, kind):
    datasets = [noise_dataset(kind, seed, steps=100 + 50 * seed) for seed in range(3)]
    rates = [1e-4, 5e-4, 1e-3]
    together = make_learner(key, datasets, [7, 8, 9], {"learning_rate": rates}, target_period=30)
    alone = make_learner(key, datasets[1:2], [8], {"learning_rate": rates[1]}, target_period=30)
    before = alone.weights()
    together.advance(100)
    alone.advance(100)
    for name, own in alone.weights().items():
        torch.testing.assert_close(together.weights()[name][1:2], own, atol=2e-4, rtol=0)
    assert max((own - before[name]).abs().max() for name, own in alone.weights().items()) > 0.01


def test_each_member_has_its_own_penalty_weight():
    data = noise_dataset()
    swept = make_learner(
        "cql", [data] * 2, [0, 0], {"conservative": {"min_q_value_weight": [1, 9]}}
    )
    alone = make_learner("cql", [data], [0], {"conservative": {"min_q_value_weight": 9}})
    swept.advance(50)
    alone.advance(50)
    light, heavy = swept.weights()["q.body.linear0.weight"]
    torch.testing.assert_close(
        heavy, alone.weights()["q.body.linear0.weight"][0], atol=1e-5, rtol=0
    )
    assert (light - heavy).abs().max() > 1e-3


@pytest.mark.parametrize(("key", "kind"), [("dqn", "discrete"), ("td3_bc", "continuous")])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_restored_learner_goes_on_to_the_same_bytes(key, kind, precision):
    data = noise_dataset(kind)
    first, second = (make_learner(key, [data], [0], precision=precision) for _ in range(2))
    first.advance(133)
    second.restore(first.state())
    first.advance(90)
    second.advance(90)
    torch.testing.assert_close(second.weights(), first.weights(), atol=0, rtol=0)


def test_a_member_that_diverges_is_reported_and_spoils_no_other(capsys):
    data = noise_dataset()
    rates = {"learning_rate": [1e-3, 1e30]}
    source = [TrainingSet("noise", 0, 0, data)]
    model = train_population(make_job("dqn", data, rates, updates=300), source, "test")
    assert [member.diverged for member in model.card.members] == [False, True]
    assert "learning_rate=1e+30) diverged by update 100" in capsys.readouterr().err
    alone = train_population(
        make_job("dqn", data, {"learning_rate": 1e-3}, updates=300), source, ""
    )
    torch.testing.assert_close(
        model.last.select([0]).tensors, alone.last.tensors, atol=1e-3, rtol=0
    )


def test_a_population_too_large_for_memory_is_split(monkeypatch):
    data = noise_dataset()
    job, source = make_job("dqn", data, seeds=5, updates=20), [TrainingSet("noise", 0, 0, data)]
    whole, real, sizes = train_population(job, source, ""), offline.build_learner, []

    def small_memory(job, device, members, datasets, cohorts):
        if len(members) > 2:
            raise torch.OutOfMemoryError
        sizes.append(len(members))
        return real(job, device, members, datasets, cohorts)

    monkeypatch.setattr(offline, "build_learner", small_memory)
    split = train_population(job, source, "")
    assert sizes == [2, 1, 2]
    assert split.card.members == whole.card.members
    torch.testing.assert_close(split.last.tensors, whole.last.tensors, atol=1e-5, rtol=0)


@pytest.mark.parametrize("kernels", ["torch", "compiled"])
def test_a_cohort_is_freed_before_the_next_is_loaded(kernels, monkeypatch):
    real, tables = offline.build_learner, []

    def build_learner(*arguments):
        assert all(table() is None for table in tables)
        learner, policies = real(*arguments)
        tables.append(weakref.ref(learner.transitions.observations.rows))
        return learner, policies

    monkeypatch.setattr(offline, "build_learner", build_learner)
    monkeypatch.setattr(offline, "_CACHED_ACTIVATIONS", 32 * 16)
    data = noise_dataset()
    job = make_job("dqn", data, seeds=3, updates=5, kernels=kernels)
    train_population(job, [TrainingSet("noise", 0, 0, data)], "")
    assert len(tables) == 3


def test_images_of_booleans_take_a_bit_per_pixel():
    images = np.random.default_rng(0).random((50, 5, 5, 3)) < 0.3
    dataset = Dataset.from_arrays(images, np.arange(50) % 2, np.ones(50), horizon=10)
    for precision in ("float32", "bfloat16"):
        learner = make_learner("dqn", [dataset] * 2, [0, 1], precision=precision)
        table = learner.transitions.observations
        assert table.rows.shape == (55, 10)
        inputs = table.inputs(torch.arange(50).view(2, 25)).float()
        np.testing.assert_array_equal(inputs.reshape(images.shape), images)


def test_members_on_one_dataset_share_their_list_of_rows():
    data, other = noise_dataset(steps=200), noise_dataset(steps=100)
    shares = {"share": [0.5, 1, 0.51, 0.99]}
    source = make_learner("top_bc", [data] * 3 + [other], range(4), shares).transitions
    assert source.counts.flatten().tolist() == [100, 200, 100, 100]
    assert source.starts.flatten().tolist() == [0, 100, 0, 300]
    assert len(source.eligible) == 400
