"""Bring a user's own file into the study, in offlens's format."""

from dataclasses import replace
from typing import Any

from offlens.agents.fitting import in_env_terms
from offlens.datasets.load import read
from offlens.datasets.options import ReadOptions
from offlens.datasets.parquet import write_dataset
from offlens.envs.making import EnvSpec
from offlens.stages import layout
from offlens.stages.ownership import replacing
from offlens.workers import note


def run(plan: dict[str, Any]) -> None:
    reading = read(plan["path"], ReadOptions.from_json(plan["read"]))
    note(f"{plan['name']}: {reading.account}")
    dataset = replace(reading.dataset, name=plan["name"])
    if plan["env"]:
        dataset = in_env_terms(dataset, EnvSpec.model_validate(plan["env"]))
    with replacing(layout.DATA / plan["name"]) as draft:
        write_dataset(dataset, draft / layout.OWN_DATASET)
