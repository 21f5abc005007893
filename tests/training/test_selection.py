"""Training beside an environment: which weights are kept, and on which episodes they score."""

import numpy as np
import pytest

import offlens
from offlens import Dataset
from offlens.evaluation.scores import evaluate_in_env
from offlens.policies.model import read_model
from training_kit import seeds_behind

STATE = np.zeros(1)
SEEDS = 3


def always(action):
    return Dataset.from_arrays(np.zeros((10, 1)), [action] * 10, np.ones(10), horizon=1)


def scores(folder, episodes):
    model = read_model(folder)
    return evaluate_in_env(model, model.card.env, episodes, "")


def earns(policy):
    return -abs(policy.act(STATE)[0] - 0.7)


@pytest.fixture(scope="module")
def overshooting(tmp_path_factory):
    """Clones that creep toward the logged 0.99, and so pass the environment's mark of 0.7."""
    folder = tmp_path_factory.mktemp("overshooting") / "model"
    training = {"hidden": [], "updates": 400, "evaluations": 40, "episodes": 1, "seeds": SEEDS}
    options = {"learning_rate": 0.01}
    offlens.train(always([0.99]), "bc", env="Aim-v0", out=folder, options=options, **training)
    return folder


def test_the_best_checkpoint_is_kept_beside_the_last(overshooting):
    for seed in range(SEEDS):
        best, last = (offlens.load_policy(overshooting, seed=seed, last=own) for own in (0, 1))
        curve = best.member.curve
        assert [earns(best), earns(last)] == pytest.approx([max(curve), curve[-1]], abs=1e-5)
        assert earns(best) > earns(last) + 0.1


def test_scores_are_of_the_best_and_the_last_weights_and_the_peak_of_the_mean(overshooting):
    curves = np.array([member.curve for member in read_model(overshooting).card.members])
    for row, curve in zip(scores(overshooting, 2), curves, strict=True):
        assert row["best_update"] == 10 * (curve.argmax() + 1)
        found = [row["return_best"], row["return_last"], row["return_peak"]]
        assert found == pytest.approx([curve.max(), curve[-1], curves.mean(0).max()], abs=1e-5)


def test_the_best_scored_member_is_the_one_returned(tmp_path):
    options = {"learning_rate": [1e-9, 0.03, 1e-8]}
    training = {"hidden": [], "updates": 200, "evaluations": 1, "episodes": 1, "options": options}
    trained = offlens.train(always([0.7]), "bc", env="Aim-v0", out=tmp_path / "m", **training)
    for policy in (trained, offlens.load_policy(tmp_path / "m")):
        assert policy.member.setting.label == "learning_rate=0.03"
        assert earns(policy) > -0.01


def test_scores_come_from_episodes_that_chose_no_checkpoint(tmp_path):
    training = {"hidden": [], "updates": 2, "evaluations": 2, "episodes": 3, "seeds": 2}
    offlens.train(always(0), "bc", env="PaysItsSeed-v0", out=tmp_path / "m", **training)
    members = read_model(tmp_path / "m").card.members
    for row, member in zip(scores(tmp_path / "m", 5), members, strict=True):
        [selection] = set(member.curve)
        [fresh] = {row["return_best"], row["return_last"]}
        assert seeds_behind(fresh, 5).isdisjoint(seeds_behind(selection, 3))
        assert row["standard_error"] == pytest.approx(np.std(range(5), ddof=1) / 5**0.5)


def test_a_log_that_lacks_an_action_of_the_environment_keeps_its_meaning():
    training = {"hidden": [], "updates": 100, "evaluations": 1, "episodes": 1}
    options = {"learning_rate": 0.1}
    policy = offlens.train(always(1), "bc", env="PaysItsSeed-v0", options=options, **training)
    assert policy.probabilities(STATE) == pytest.approx([0, 1], abs=0.05)
