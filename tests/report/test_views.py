import json
from dataclasses import replace

import numpy as np
import pytest

from offlens.data.spaces import DiscreteActions
from offlens.report.views import MIXED, MOST_ACTIONS, OTHERS, state_views
from synthetic_results import make_dataset


def test_two_dimensions_give_their_density_with_the_users_action_names():
    dataset = make_dataset(steps=5000, action_space=DiscreteActions(("left", "stay", "right")))
    (view,) = state_views([dataset])
    assert view["action_names"][:3] == ["left", "stay", "right"]
    assert sum(view["share"]) > 0.89
    assert len(view["share"]) > 50
    size = np.array([view["x_width"], view["y_width"]])
    for x, y, share, action in zip(
        view["x"], view["y"], view["share"], view["action"], strict=True
    ):
        inside = (np.abs(dataset.observations - [x, y] - size / 2) < size / 2).all(axis=1)
        assert inside.sum() >= 10
        assert share == pytest.approx(inside.mean(), rel=0.05)
        if len(taken := set(dataset.actions[inside])) == 1:
            assert action == dataset.action_space.values[taken.pop()]


def test_a_random_policy_has_no_usual_action():
    (view,) = state_views([make_dataset(steps=20_000, actions=np.arange(20_000) % 3)])
    assert np.dot(view["share"], np.array(view["action"]) == MIXED) > 0.85


def test_a_continuous_action_is_averaged_in_each_cell():
    (view,) = state_views([make_dataset(steps=5000, continuous=True)])
    centres = np.array(view["x"]) + view["x_width"] / 2
    assert view["action"] == pytest.approx(np.tanh(centres), abs=0.12)
    assert view["action_range"] == [-1, 1]


def test_a_small_dataset_does_not_coarsen_a_large_one():
    large = make_dataset(steps=20_000)
    assert len(state_views([large, make_dataset(steps=30)])[0]["share"]) > 100


def test_a_projection_is_shared_and_ignores_the_features_units():
    near, far = (make_dataset((30,), seed=seed, shift=3 * seed) for seed in (0, 1))
    views = state_views([near, far])
    assert max(views[0]["x"]) < min(views[1]["x"])
    units = np.geomspace(1e-3, 1e9, 30)
    rescaled = state_views([replace(d, observations=d.observations * units) for d in (near, far)])
    assert rescaled == views


def test_the_projection_agrees_with_an_exact_svd():
    dataset = make_dataset((5, 8), steps=600)
    observations = dataset.observations * np.geomspace(10, 0.01, 40).reshape(5, 8)
    (view,) = state_views([replace(dataset, observations=observations)])
    centred = (observations - observations.mean(axis=0)).reshape(600, -1)
    axes = np.linalg.svd(centred).Vh[:2].T
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
    (exact,) = state_views([make_dataset(steps=600, observations=centred @ axes)])
    assert len(exact["share"]) > 10
    assert [view[key] for key in ("x", "y", "share")] == [exact[key] for key in ("x", "y", "share")]


@pytest.mark.parametrize("shape", [(), (1,), (2,), (3,), (4, 4, 2)])
@pytest.mark.parametrize("steps", [1, 9, 2000])
@pytest.mark.parametrize("continuous", [False, True])
def test_views_are_small_repeatable_json(shape, steps, continuous):
    dataset = make_dataset(shape, steps, continuous=continuous)
    (view,) = json.loads(json.dumps(state_views([dataset]), allow_nan=False))
    assert [view] == state_views([dataset])
    assert len(view["x"]) == len(view["y"]) == len(view["action"]) <= steps // 10
    assert bool(view["x"]) == (steps >= 10)
    assert (view["action_names"] is None) == continuous


def test_rare_actions_share_a_colour():
    space = DiscreteActions(tuple(range(20)))
    actions = np.arange(300) % 20
    observations = np.column_stack([actions, actions])
    (view,) = state_views(
        [make_dataset(observations=observations, actions=actions, action_space=space)]
    )
    assert view["action_names"][MOST_ACTIONS:] == [OTHERS]
    assert set(view["action"]) == set(view["action_names"])


def test_a_grid_world_gives_its_visit_map_without_the_rare_cells():
    visits = [[0, 30], [10, 9]]
    views = state_views([make_dataset((7, 7, 3), origin={"visits": visits})])
    assert views == [{"kind": "visits", "counts": [[0, 30], [10, 0]]}]
