"""Evaluating and exporting from Python."""

import pytest

import offlens
from logs import table
from measured import cloud
from offlens import InputError

SMALL = {"hidden": [8], "updates": 40, "evaluations": 4}


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    """A model whose best checkpoint is not its last."""
    folder = tmp_path_factory.mktemp("models") / "cartpole"
    offlens.train(
        cloud(4, 500),
        "dqn",
        env="CartPole-v1",
        out=folder,
        seeds=3,
        options={"learning_rate": 0.05},
        **SMALL,
    )
    return folder


def test_last_ranks_by_the_final_weights(cartpole):
    best, last = (offlens.evaluate(cartpole, episodes=3, last=flag).rows for flag in (False, True))
    assert [row["mean_return"] for row in last] == [row["return_last"] for row in best]
    assert [row["mean_return"] for row in last] != [row["mean_return"] for row in best]
    assert {row["best_update"] for row in last} == {40}


def test_a_policy_scores_as_it_does_in_its_folder(cartpole):
    ranking = offlens.evaluate([offlens.load_policy(cartpole, seed=1), cartpole], episodes=3)
    alone, _, stored, _ = ranking.rows
    assert (alone["mean_return"], alone["return_last"]) == (stored["mean_return"], None)
    assert ranking.table(1).splitlines()[2:] == ["and 3 more"]


def test_a_table_trains_and_judges_a_policy():
    policy = offlens.train(table(), "bc", **SMALL | {"evaluations": 1})
    renamed = table().rename({"reward": "gain"})
    ranking = offlens.evaluate(policy, renamed, discount=0.5, columns={"reward": "gain"})
    assert ranking.rows[0]["estimated_value"] > 0
    assert "with a discount of 0.5" in repr(ranking)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"data": table(), "env": "CartPole-v1"}, "^pass env or data, not both"),
        ({"discount": 0.9}, "^discount goes with data"),
        ({"episodes": 1}, "2 or more"),
        ({"data": table(), "discount": 1}, "needs a discount below 1"),
        ({"data": table().drop("reward")}, "table has no rewards"),
    ],
)
def test_evaluate_has_the_commands_guards(cartpole, keywords, message):
    with pytest.raises(InputError, match=message):
        offlens.evaluate(cartpole, **keywords)


def test_export_replaces_a_file_only_by_force_and_a_model_never(cartpole, tmp_path):
    policy, out = offlens.load_policy(cartpole), tmp_path / "policy.onnx"
    out.write_text("mine")
    with pytest.raises(InputError, match=r"pass force=True$"):
        policy.export(out)
    with pytest.raises(InputError, match="would replace"):
        policy.export(cartpole / "model.json", force=True)
    assert policy.export(str(out), force=True) == "float32" and out.read_bytes() != b"mine"
