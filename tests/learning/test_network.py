"""The hand-written backward pass and Adam, held to plain PyTorch."""

import numpy as np
import pytest
import torch

from kernel_kit import SHAPES, assert_matches_plain_pytorch
from offlens import Dataset
from offlens.learning.backend.devices import fast_products
from offlens.learning.batches import discounted_returns
from offlens.learning.features import Encoding, rescale
from offlens.learning.layers import Kernels
from training_kit import make_learner


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("sizes", "batch"), SHAPES)
def test_kernels(sizes, batch, dtype):
    assert_matches_plain_pytorch(Kernels(), sizes, batch, dtype, "cpu")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_kernels_with_fast_products(dtype):
    with fast_products(10**9):
        assert_matches_plain_pytorch(Kernels(), (130, 150, 140, 3), 200, dtype, "cpu")


@pytest.mark.parametrize("size", [8, 64, 300])
def test_fast_products_keep_every_bit_of_float32(size):
    fine = torch.rand(3, size, size, generator=torch.Generator().manual_seed(0))
    identity, before = torch.eye(size).repeat(3, 1, 1), torch.backends.mkldnn.matmul.fp32_precision
    with fast_products(10**9):
        assert torch.equal(torch.bmm(fine, identity), fine)
        assert torch.equal(torch.baddbmm(torch.zeros(1), identity, fine.mT), fine.mT)
    assert torch.backends.mkldnn.matmul.fp32_precision == before


def test_discounted_returns_stop_at_each_episode_end():
    rng = np.random.default_rng(0)
    rewards, ends = rng.normal(size=300), rng.random(300) < 0.05
    dataset = Dataset.from_arrays(rng.random((300, 1)), np.arange(300) % 2, rewards, terminals=ends)
    expected, later = [], 0
    for reward, end in zip(rewards[::-1], ends[::-1], strict=True):
        later = reward + 0.9 * later * (not end)
        expected.append(later)
    np.testing.assert_allclose(discounted_returns(dataset, 0.9), expected[::-1])


def encode(kind, observations, **options):
    encoding = Encoding(kind=kind, shape=observations.shape[1:], **options)
    features = encoding.features(torch.from_numpy(observations))
    return rescale(features, *encoding.fit(observations)).numpy()


def test_the_encodings_of_the_study():
    cells = np.array([[[[0, 0, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1]]]], bool)
    np.testing.assert_allclose(encode("top_channel", cells), [[-0.5, 0.25, 0.5]])
    view = np.array([[[[2, 5, 0], [9, 0, 1]]]], np.uint8)
    np.testing.assert_allclose(encode("grid_ids", view), [[0.2, 0.5, 0.9, 0]], rtol=1e-6)
    assert encode("grid_objects", view, categories=(2, 8, 9)).tolist() == [[1, 0, 0, 0, 0, 1]]


def test_standardising_keeps_small_differences_of_huge_features():
    observations = np.array([[1e9, 0.1, 7.1], [1e9 + 2, 0.3, 7.1]])
    np.testing.assert_allclose(
        encode("standardised", observations), [[-1, -1, 0], [1, 1, 0]], atol=1e-6
    )


def test_continuous_observations_or_actions_train_in_float32_by_default():
    pixels = np.zeros((4, 2), np.uint8)
    for observations, actions in (pixels + 0.5, [0, 1, 0, 1]), (pixels, [0.1, 0.2, 0.3, 0.4]):
        dataset = Dataset.from_arrays(observations, actions, horizon=4)
        learner = make_learner("bc", [dataset], [0], precision="auto")
        assert learner.networks["policy"].dtype == torch.float32
