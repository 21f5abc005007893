"""From a dataset to what a network takes."""

import numpy as np
import pytest
import torch

from offlens import Dataset
from offlens.learning.batches import discounted_returns
from offlens.learning.features import Encoding, rescale
from offlens.learning.modules import Image
from training_kit import make_learner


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
        assert learner.transitions.observations.precision == "float32"


@pytest.mark.parametrize(
    ("kind", "shape", "image"),
    [
        ("standardised", (7,), None),
        ("standardised", (84, 84), Image(1, 84, 84, False)),
        ("standardised", (4, 84, 84), Image(4, 84, 84, False)),
        ("standardised", (210, 160, 3), Image(3, 210, 160, True)),
        ("standardised", (3, 210, 160), Image(3, 210, 160, False)),
        ("standardised", (10, 10, 10), Image(10, 10, 10, True)),
        ("grid_objects", (7, 5, 3), Image(2, 7, 5, False)),
        ("grid_ids", (7, 5, 3), Image(2, 7, 5, True)),
        ("top_channel", (10, 10, 4), Image(1, 10, 10, False)),
    ],
)
def test_a_pictures_channels_are_found(kind, shape, image):
    assert Encoding(kind=kind, shape=shape, categories=(1, 2)).image == image
