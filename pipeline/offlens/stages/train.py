"""Train one algorithm on all the datasets of an environment, as one population."""

from pathlib import Path
from typing import Any

from offlens import workers
from offlens.agents.checkpoints import Scratch
from offlens.agents.model import write_model
from offlens.agents.offline import Job, Source, train_population
from offlens.files import write_text
from offlens.stages import layout
from offlens.stages.ownership import replacing
from offlens.stages.scratch import produce, work_key


def run(plan: dict[str, Any]) -> None:
    name, algorithm = plan["name"], plan["algorithm"]
    folder = layout.MODELS / name / algorithm
    if plan["skipped"]:
        line = f"{name}: skipped, since {plan['skipped']}."
        workers.note(line)
        with replacing(folder) as draft:
            return write_text(draft / layout.SKIPPED, line)
    paths = [layout.DATA / source["path"] for source in plan["sources"]]
    sources = [
        Source(source["name"], source["run"], source["run_seed"], path)
        for source, path in zip(plan["sources"], paths, strict=True)
    ]
    job = Job.model_validate(plan["job"])

    def work(result: Path, scratch: Path) -> None:
        model = train_population(job, sources, f"{name}: {algorithm}", Scratch(scratch))
        write_model(model, result)

    return produce(folder, work_key(plan, paths), work)
