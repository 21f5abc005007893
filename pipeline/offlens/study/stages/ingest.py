"""Bring a user's own file into the study, in offlens's format."""

from dataclasses import replace

from offlens._util import layout
from offlens._util.progress import note
from offlens.formats.load import read
from offlens.formats.native.parquet import write_dataset
from offlens.formats.options import ReadOptions
from offlens.study.ownership import replacing
from offlens.study.plans import IngestPlan


def run(plan: IngestPlan) -> None:
    reading = read(plan["path"], ReadOptions.from_json(plan["read"]))
    note(f"{plan['name']}: {reading.account}")
    dataset = replace(reading.dataset, name=plan["name"])
    if plan["env"]:
        # Only here, since these load Gymnasium and PyTorch.
        from offlens.envs.making import EnvSpec
        from offlens.policies.matching import in_env_terms

        dataset = in_env_terms(dataset, EnvSpec.model_validate(plan["env"]))
    with replacing(layout.DATA / plan["name"]) as draft:
        write_dataset(dataset, draft / layout.OWN_DATASET)
