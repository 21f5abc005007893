"""A study goes stale with the user's own code, however that is imported."""

import sys
from pathlib import Path

import pytest

import offlens
from offlens._util.files import read_json, write_text
from offlens.study.params import read_params
from offlens.study.stages import prepare
from study_kit import TINY, documented_algorithm, dvc, new_study, stages_run, write_params
from training_kit import noise_dataset

ENVIRONMENT = """
import gymnasium
from pathlib import Path
from prizes import PRIZE

class Fair(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, PRIZE * int(Path("rate.txt").read_text()), True, False, {}

gymnasium.register("Fair-v0", Fair)
"""
# What a user's file says, and the file that this reaches.
IMPORTS = [
    ("import helper", "helper.py"),
    ("from middle import VALUE", "helper.py"),
    ("def later():\n    import helper", "helper.py"),
    ("from kit.outer import VALUE", "kit/inner.py"),
    ("import kit.outer", "kit/__init__.py"),
    ("from loose import part", "loose/part.py"),
    ("ENTRY_POINT = 'kit.inner:Maze'", "kit/inner.py"),
    ("def level(name):\n    return __import__(f'loose.{name}')", "loose/part.py"),
    ("import sys\nsys.path.append('../lib')\nimport far", "../lib/far.py"),
]
FILES = {
    "helper.py": "VALUE = 1",
    "middle.py": "from helper import VALUE",
    "kit/__init__.py": "",
    "kit/outer.py": "from .inner import VALUE",
    "kit/inner.py": "VALUE = 1",
    "loose/part.py": "VALUE = 1",
    "algorithms/shared.py": "VALUE = 1",
    "../lib/far.py": "VALUE = 1",
    "unused.py": "VALUE = 1",
}


@pytest.fixture
def study(tmp_path, monkeypatch):
    folder = tmp_path / "study"
    for name, text in FILES.items():
        write_text(folder / name, text + "\n")
    documented_algorithm(folder)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "path_importer_cache", {})
    sys.modules.pop("offlens.algorithms.soft_q", None)  # Another test's copy.
    before = set(sys.modules)
    yield folder
    own = {"helper", "middle", "kit", "loose", "far", "world"}
    for name in set(sys.modules) - before:
        if name.partition(".")[0] in own or name.endswith((".soft_q", ".shared")):
            del sys.modules[name]


def stale_after(file, line="EDITED = True"):
    def plans():
        return dict(prepare.make_plans(read_params(Path("params.yaml"))))

    before = plans()
    append(file, line)
    return {path.with_suffix("").as_posix() for path, own in plans().items() if own != before[path]}


def append(file, text):
    with Path(file).open("a") as source:
        print(text, file=source)


@pytest.mark.parametrize(
    ("statement", "helper"),
    [
        *IMPORTS,
        ("from .shared import VALUE", "algorithms/shared.py"),
        ("from algorithms import shared", "algorithms/shared.py"),
    ],
)
def test_an_algorithms_helper_restales_that_algorithm_alone(study, statement, helper):
    write_params(study, algorithms={"bc": {}, "soft_q": {}})
    append("algorithms/soft_q.py", statement)
    assert stale_after(helper) == {"train/cartpole/soft_q", "evaluate/cartpole"}
    assert stale_after(helper, "# A remark.") == stale_after("unused.py") == set()


@pytest.mark.parametrize(("statement", "helper"), IMPORTS)
def test_an_environments_helper_restales_that_environment_alone(study, statement, helper):
    environments = TINY["environments"] | {"own": {"id": "world:CartPole-v1"}}
    write_params(study, environments=environments)
    append("world.py", statement)
    assert stale_after(helper) == {"collect/own", "train/own/bc", "evaluate/own"}


def test_a_file_with_a_built_in_algorithms_name_is_refused(study):
    offlens.train(noise_dataset(), "cql", updates=1, evaluations=1, out="model")
    Path("algorithms/soft_q.py").rename("algorithms/cql.py")
    write_params(study, algorithms={"cql": {}})
    for start in (lambda: offlens.train(noise_dataset(), "cql"), lambda: stale_after("unused.py")):
        with pytest.raises(offlens.InputError, match=r"cql\.py has the name of a built-in"):
            start()
    assert offlens.load_policy("model").card.algorithm == "cql"


def test_scores_follow_an_edited_helper_and_a_forced_stage_plays_again(tmp_path):
    study = new_study(tmp_path, environments={"fair": {"id": "fair:Fair-v0", "steps": 40}})
    for name, text in {"fair.py": ENVIRONMENT, "prizes.py": "PRIZE = 1", "rate.txt": "1"}.items():
        write_text(study / name, text)

    def returns():
        [model] = read_json(study / "scores" / "fair.json")["models"]
        return {row["return_best"] for row in model["scores"]}

    dvc(study, "repro", "evaluate@fair")
    assert returns() == {1}
    write_text(study / "prizes.py", "PRIZE = 100")
    assert len(stages_run(dvc(study, "repro", "evaluate@fair"))) == 3
    assert returns() == {100}
    write_text(study / "rate.txt", "2")
    dvc(study, "repro", "--force", "--single-item", "evaluate@fair")
    assert returns() == {200}
    assert "online agents" in dvc(study, "repro", "--force", "--single-item", "collect@fair")
