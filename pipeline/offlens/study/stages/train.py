"""Train one algorithm on all the datasets of an environment, as one population."""

from pathlib import Path

from offlens._util import layout, workers
from offlens._util.files import write_text
from offlens._util.fingerprints import work_key
from offlens.policies.model import write_model
from offlens.study.ownership import replacing
from offlens.study.plans import TrainPlan
from offlens.study.scratch import produce
from offlens.training.checkpoints import Scratch
from offlens.training.population import Job, TrainingSet, train_population


def run(plan: TrainPlan) -> None:
    name, algorithm = plan["name"], plan["algorithm"]
    folder = layout.MODELS / name / algorithm
    if plan["skipped"]:
        line = f"{name}: skipped, since {plan['skipped']}."
        workers.note(line)
        with replacing(folder) as draft:
            return write_text(draft / layout.SKIPPED, line)
    paths = [layout.DATA / source["path"] for source in plan["sources"]]
    sources = [
        TrainingSet(source["name"], source["run"], source["run_seed"], path)
        for source, path in zip(plan["sources"], paths, strict=True)
    ]
    job = Job.model_validate(plan["job"])

    def work(result: Path, scratch: Path) -> None:
        model = train_population(job, sources, f"{name}: {algorithm}", Scratch(scratch))
        write_model(model, result)

    return produce(folder, work_key(plan, paths), work)
