"""params.yaml becomes a plan per stage. A stage reruns exactly when its plan changes."""

import shutil
from pathlib import Path

import pytest

import offlens
from offlens import InputError
from offlens._util import fingerprints, imports
from offlens.formats.native.parquet import write_dataset
from offlens.study.creating import TEMPLATES
from offlens.study.params import read_params
from offlens.study.stages import prepare
from training_kit import noise_dataset

PARAMS = """
runs: 2
environments:
  cartpole: {steps: 1000}
datasets: {}
algorithms:
  bc:
  dqn: {}
  cql: {conservative: {min_q_value_weight: 0.5}}
network: {hidden: [8]}
train: {updates: 10}
"""
TRAINING = {f"train/cartpole/{key}" for key in ("bc", "dqn", "cql")}


@pytest.fixture
def plans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plans(old="", new="", text=PARAMS):
        assert old in text
        Path("params.yaml").write_bytes(text.replace(old, new, 1).encode())
        made = prepare.make_plans(read_params(Path("params.yaml")))
        return {path.with_suffix("").as_posix(): plan for path, plan in made}

    return plans


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy of offlens, which the fingerprints read in its place."""
    copy, ignored = tmp_path / "copy" / "offlens", shutil.ignore_patterns("*.so", "*.pyc")
    shutil.copytree(Path(offlens.__file__).parent, copy, ignore=ignored)
    for module in (fingerprints, imports):
        monkeypatch.setattr(module, "PACKAGE", copy)
    return copy


def changed(before, after):
    return {name for name in after if after[name] != before.get(name)}


@pytest.mark.parametrize(
    ("old", "new", "stages"),
    [
        ("  bc:", "  bc:\n  rem:", {"train/cartpole/rem", "evaluate/cartpole"}),
        ("0.5", "[0.5, 1]", {"train/cartpole/cql"}),
        ("updates: 10", "updates: 11", TRAINING),
        ("runs: 2", "runs: 2\nmeasure: {bins: 10}", {"measure/cartpole"}),
        ("runs: 2", "runs: 2\nonline: {buffer: 10}", {"collect/cartpole"}),
        ("runs: 2", "runs: 2\nevaluate: {episodes: 9}", {"evaluate/cartpole"}),
    ],
)
def test_a_parameter_touches_only_the_stages_that_use_it(plans, old, new, stages):
    assert changed(plans(), plans(old, new)) == stages | {"report"}


def test_a_new_environment_leaves_the_others_alone(plans):
    after = plans("  cartpole:", "  acrobot: {id: Acrobot-v1}\n  cartpole:")
    assert changed(plans(), after) == {name for name in after if "cartpole" not in name}


@pytest.mark.parametrize(
    ("file", "stages"),
    [
        ("report/charts/scores.py", {"report"}),
        ("report/templates/page.html", {"report"}),
        ("measures/measuring.py", {"measure/cartpole"}),
        ("formats/tables/reader.py", set()),
        ("study/params.py", set()),
        ("_util/workers.py", set()),
        ("evaluation/fqe/critic.py", set()),
        ("algorithms/bc.py", {"train/cartpole/bc", "evaluate/cartpole"}),
        (
            "algorithms/dqn.py",
            TRAINING - {"train/cartpole/bc"} | {"collect/cartpole", "evaluate/cartpole"},
        ),
        ("learning/optimiser.py", TRAINING | {"collect/cartpole"}),
        ("learning/network.py", TRAINING | {"collect/cartpole", "evaluate/cartpole"}),
    ],
)
def test_an_edit_touches_only_the_stages_that_run_that_code(plans, package, file, stages):
    before = plans()
    with (package / file).open("a") as source:
        source.write("\nedited = True\n")
    assert changed(before, plans()) == stages


def test_comments_docstrings_and_error_messages_touch_no_stage(plans, package):
    before = plans()
    for file in package.rglob("*.py"):
        text = file.read_text().replace('"""', '"""Reworded. ', 1)
        text = text.replace('raise InputError(f"', 'raise InputError(f"Reworded: ')
        file.write_bytes(f"# A remark.\n\n{text}".replace("\n", "\r\n").encode())
    assert changed(before, plans()) == set()


def test_a_change_in_the_rust_core_touches_measure_and_report(plans, monkeypatch):
    before = plans()
    monkeypatch.setattr(prepare, "SOURCE_FINGERPRINT", "another")
    assert changed(before, plans()) == {"measure/cartpole", "report"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("updates", "updtes", "train.updtes: unknown parameter; did you mean updates?"),
        ("steps", "step", "environments.cartpole.step: unknown parameter; did you mean steps?"),
        ("1000}", "1000, train: {seed: 1}}", "environments.cartpole.train.seed: unknown"),
        ("1000}", "1000, discount: 1.5}", "discount: input should be less than or equal to 1"),
        ("1000}", "1000, online: {copies: 3}}", "multiple of online.copies"),
        ("1000}", "1000, encoding: top_channel}", "needs images"),
        ("1000}", "1000, actions: 3}", "actions: 3 does not fit"),
        ("cartpole", "cartpol", "cartpol: unknown environment; did you mean cartpole?"),
        ("cartpole: {", "a;b: {id: CartPole-v1, ", "should match pattern"),
        ("cartpole: {", "own: {id: CartPol-v1, ", "Did you mean: `CartPole`"),
        ("runs: 2", "runs: 0", "runs: input should be greater than 0, not 0"),
        ("runs: 2", "runs: true", "runs: input should be a valid integer"),
        ("runs: 2", "runs: 2\nruns: 3", "duplicate key"),
        ("runs: 2", "runs: [2", "line 2"),
        ("runs: 2", "runs: 2\noptions: {learning_rate: .nan}", "options.learning_rate"),
        ("dqn", "dqm", "dqm: unknown algorithm; did you mean dqn?"),
        ("min_q_value_weight", "min_q_weight", "did you mean min_q_value_weight?"),
        ("0.5", "-1", "algorithms.cql.conservative.min_q_value_weight: input should be greater"),
        ("0.5", "[1, 1.0]", "a sweep needs distinct values"),
        ("[8]", "[8, 0]", "network.hidden.1"),
        ("datasets: {}", "datasets: {logs: {path: absent.csv}}", "datasets.logs: absent.csv"),
    ],
)
def test_a_wrong_parameter_is_one_line_that_names_it(plans, old, new, message):
    with pytest.raises(InputError) as error:
        plans(old, new)
    assert message in str(error.value)
    assert "\n" not in str(error.value)


def test_params_as_people_save_them(plans):
    clean = plans()
    assert changed(clean, plans(text="\ufeff" + PARAMS.replace("\n", "\r\n"))) == set()
    assert changed(clean, plans("1000", "1e3")) == set()
    assert changed(clean, plans("1000", "1_000")) == set()


def test_an_algorithm_that_does_not_fit_is_skipped(plans):
    assert (
        plans("  bc:", "  sac:")["train/cartpole/sac"]["skipped"]
        == "sac does not take discrete actions"
    )


def test_a_users_file_where_the_study_would_delete_it_is_refused(plans):
    write_dataset(noise_dataset(), Path("data/logs/mine.parquet"))
    with pytest.raises(InputError, match="which the study overwrites"):
        plans("datasets: {}", "datasets: {logs: {path: data/logs/mine.parquet}}")


@pytest.mark.parametrize("preset", ["quick", "standard", "paper", "continuous"])
def test_every_preset_is_valid_and_skips_nothing(plans, preset):
    made = plans(text=(TEMPLATES / "presets" / f"{preset}.yaml").read_text())
    assert [plan["skipped"] for plan in made.values() if plan.get("skipped")] == []


def test_the_root_is_the_quick_study():
    root = Path(__file__).parents[2]
    assert (root / "dvc.yaml").read_text() == (TEMPLATES / "stages.yaml").read_text()
