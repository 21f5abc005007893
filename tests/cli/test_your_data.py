"""docs/your-data.md, followed to the letter."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from ruamel.yaml import YAML

from measured import offlens_command  # noqa: F401
from study_kit import write_params

DOCS = Path(__file__).parents[2] / "docs"


def blocks(language):
    page = (DOCS / "your-data.md").read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


COMMANDS = [shlex.split(line) for line in "".join(blocks("sh")).replace("\\\n", "").splitlines()]


@pytest.fixture
def follow(offlens_command):  # noqa: F811
    def run(program, *arguments):
        if program == "python":
            return runpy.run_path(str(DOCS / "examples" / arguments[0]), run_name="__main__")
        status, out, error = offlens_command(*arguments)
        assert (program, status) == ("offlens", 0), error
        return out

    return run


def test_from_a_csv_to_a_policy_that_beats_the_operator(follow, capsys):
    results = {command[1]: follow(*command) for command in COMMANDS}
    assert "80% interval" in results["advise"] and "!" not in results["evaluate"]
    [code], names = blocks("python"), {}
    exec(code, names)
    assert code.endswith(f"# {capsys.readouterr().out}")

    def exported(vibration, price, rng):
        observations = np.array([[vibration, price]], np.float32)
        return names["session"].run(None, {"observations": observations})[0][0]

    def true_value(decide):
        rng, life = np.random.default_rng(1), results["pumps.py"]["life"]
        return np.mean(
            [sum(0.99 ** row[0] * row[4] for row in life(decide, rng)) for _ in range(50)]
        )

    assert true_value(exported) > 2 * true_value(results["pumps.py"]["operator"])


def test_a_log_with_no_environment_goes_through_every_stage(follow, tmp_path):
    for command in COMMANDS[:2]:
        follow(*command)
    write_params(tmp_path, **YAML(typ="safe").load(blocks("yaml")[0]))
    for stage in ("prepare", "ingest pumps", "measure pumps", "train pumps bc", "evaluate pumps"):
        follow("offlens", "stage", *stage.split())
    follow("offlens", "stage", "report")
    [row] = pl.read_csv("report/scores.csv").to_dicts()
    log = pl.read_csv("pumps.csv")
    recorded = (log["profit"] * 0.99 ** log["day"]).sum() / 600
    # The few pumps that outlived their contract are worth a little more than was recorded.
    assert recorded < row["logged_value"] < 1.1 * recorded
    assert row["estimated_value"] != row["logged_value"] and row["best_update"] in (10, 20)
    assert "Estimated value" in Path("report/index.html").read_text("utf-8")
