import json
from dataclasses import replace

import numpy as np
import pytest

from offlens.datasets.spaces import DiscreteActions
from offlens.report.views import MOST_ACTIONS, POINTS, state_views
from synthetic_results import make_dataset


def test_two_dimensions_are_shown_as_they_are_with_the_users_action_names():
    dataset = make_dataset(steps=50, action_space=DiscreteActions(("left", "stay", "right")))
    (view,) = state_views([dataset])
    order, rows = np.argsort(view["x"]), np.argsort(dataset.observations[:, 0])
    points = np.column_stack([view["x"], view["y"]])[order]
    assert points == pytest.approx(dataset.observations[rows], abs=1e-4)
    assert view["action_names"] == ["left", "stay", "right"]
    assert [view["action_names"].index(view["action"][i]) for i in order] == [
        *dataset.actions[rows]
    ]


def test_a_projection_is_shared_and_ignores_the_features_units():
    near, far = (make_dataset((30,), seed=seed, shift=3 * seed) for seed in (0, 1))
    views = state_views([near, far])
    assert max(views[0]["x"]) < min(views[1]["x"])
    units = np.geomspace(1e-3, 1e9, 30)
    rescaled = state_views([replace(d, observations=d.observations * units) for d in (near, far)])
    assert rescaled[0]["x"] == pytest.approx(views[0]["x"], abs=0.01)


def test_the_projection_agrees_with_an_exact_svd():
    dataset = make_dataset((5, 8))
    observations = dataset.observations * np.geomspace(10, 0.01, 40).reshape(5, 8)
    (view,) = state_views([replace(dataset, observations=observations)])
    flat = observations.reshape(300, -1)
    exact = np.linalg.svd(flat - flat.mean(axis=0), compute_uv=False)[:2]
    assert np.linalg.norm([view["x"], view["y"]], axis=1) == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize("shape", [(), (1,), (2,), (3,), (4, 4, 2)])
@pytest.mark.parametrize("steps", [1, 2000])
@pytest.mark.parametrize("continuous", [False, True])
def test_views_are_small_repeatable_json(shape, steps, continuous):
    dataset = make_dataset(shape, steps, continuous=continuous)
    (view,) = json.loads(json.dumps(state_views([dataset]), allow_nan=False))
    assert [view] == state_views([dataset])
    assert len(view["x"]) == len(view["y"]) == len(view["action"]) == min(steps, POINTS)
    assert (view["action_names"] is None) == continuous


def test_rare_actions_share_a_colour():
    space = DiscreteActions(tuple(range(20)))
    (view,) = state_views([make_dataset(actions=np.arange(300) % 20, action_space=space)])
    assert len(view["action_names"]) == MOST_ACTIONS + 1
    assert set(view["action"]) == set(view["action_names"])


def test_a_grid_world_gives_its_visit_map():
    visits = [[0, 3], [1, 0]]
    views = state_views([make_dataset((7, 7, 3), origin={"visits": visits})])
    assert views == [{"kind": "visits", "counts": visits}]
