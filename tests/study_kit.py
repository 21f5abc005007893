"""Tiny studies, and the real `dvc`, `git` and `offlens` commands run in them."""

import os
import re
import shutil
import subprocess
import sysconfig
from hashlib import sha256
from pathlib import Path

from ruamel.yaml import YAML

from offlens.study.creating import create_study

TINY = {
    "runs": 1,
    "environments": {"cartpole": {"steps": 200}},
    "datasets": {},
    "algorithms": {"bc": {}},
    "network": {"hidden": [8]},
    "online": {"copies": 4, "steps_per_update": 4, "evaluations": 2, "episodes": 2},
    "schemes": {"check_episodes": 2},
    "train": {"updates": 20, "batch_size": 8, "evaluations": 2, "episodes": 2},
    "evaluate": {"episodes": 2},
}
RESULTS = ("data", "measures", "models", "scores")


def new_study(folder, **sections):
    """`sections` replace those of TINY."""
    create_study(folder, "quick")
    write_params(folder, **sections)
    return folder


def write_params(folder, **sections):
    YAML(typ="safe").dump(TINY | sections, folder / "params.yaml")


def copy_study(source, folder):
    return shutil.copytree(source, folder)


def environment(**variables):
    """As in an activated virtual environment, for someone who can commit."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    person = {
        f"GIT_{role}_{field}": value
        for role in ("AUTHOR", "COMMITTER")
        for field, value in (("NAME", "test"), ("EMAIL", "test@example.invalid"))
    }
    return os.environ | person | {"PATH": path} | variables


def start(folder, program, *arguments, output=subprocess.PIPE, **variables):
    """In a process group of its own, with stderr joined to stdout."""
    env = environment(**variables)
    return subprocess.Popen(
        [shutil.which(program, path=env["PATH"]), *map(str, arguments)],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def run(folder, *command, status=0, **variables):
    """What the command printed. It must end with `status`; keywords are environment variables."""
    with start(folder, *command, **variables) as process:
        try:
            output = process.communicate(timeout=600)[0]
        finally:
            process.kill()
    assert process.returncode == status, output
    return output


def dvc(folder, *arguments, **options):
    return run(folder, "dvc", *arguments, **options)


def stages_run(output):
    """The stages that `dvc repro` ran, apart from `prepare`, which always runs."""
    return set(re.findall(r"Running stage '(.+)':", output)) - {"prepare"}


def locked(folder):
    return YAML(typ="safe").load(folder / "dvc.lock")


def digests(folder, homes=RESULTS):
    """Every file of the results, hidden ones too, by its path in the study."""
    return {
        file.relative_to(folder).as_posix(): sha256(file.read_bytes()).hexdigest()
        for home in homes
        for file in (folder / home).rglob("*")
        if file.is_file()
    }


def documented_algorithm(folder):
    """Put the docs' own example into the folder's algorithms/."""
    page = (Path(__file__).parents[1] / "docs" / "algorithms.md").read_text()
    [example] = re.findall(r'```python\n("""Soft Q.*?)```', page, re.DOTALL)
    (folder / "algorithms").mkdir(exist_ok=True)
    (folder / "algorithms" / "soft_q.py").write_text(example)
