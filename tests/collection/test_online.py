"""How the online agent learns, as its curve and its datasets show."""

import gymnasium as gym
import numpy as np
import pytest

from offlens._util.layout import dataset_path
from offlens.collection.collecting import collect
from offlens.envs.making import EnvSpec
from offlens.formats.native.parquet import read_dataset
from training_kit import OneStep, make_collection


class CashOrStay(OneStep):
    """Action 0 pays 1 and terminates. Action 1 pays 0.5, and only a time limit stops it."""

    def step(self, action):
        return self.observe(), 0.5 if action else 1, not action, False, {}


gym.register("CashOrStay-v0", CashOrStay)
CASH_OR_STAY = EnvSpec(id="CashOrStay-v0", max_episode_steps=1)


@pytest.mark.parametrize(("discount", "action"), [(0.9, 1), (0.1, 0)])
def test_it_bootstraps_through_a_time_limit_at_its_discount(discount, action, tmp_path):
    collect(make_collection(CASH_OR_STAY, 800, discount), tmp_path)
    assert set(read_dataset(dataset_path(tmp_path, 0, "expert")).actions) == {action}


def test_it_learns_from_the_steps_so_far_while_its_buffer_is_mostly_empty(tmp_path):
    # Empty rows would pass for steps at which action 0 paid nothing.
    [agent] = collect(make_collection(CASH_OR_STAY, 1200, discount=0), tmp_path)
    assert agent["curve"]["returns"] == [1, 1, 1, 1]


def test_annealing_lowers_the_learning_rate_evenly_to_zero(tmp_path):
    # At so low a rate both agents see the same gradients, and drift in proportion to their rates.
    def drift(anneal):
        plan = make_collection(
            EnvSpec(id="Aim-v0"), 400, learning_rate=1e-5, batch_size=256, anneal=anneal
        )
        [agent] = collect(plan, tmp_path / str(anneal))
        return np.diff(agent["curve"]["returns"])

    # The mean share of the rate that is left in the second, third and last quarter.
    assert drift(True) / drift(False) == pytest.approx([5 / 8, 3 / 8, 1 / 8], abs=0.06)
