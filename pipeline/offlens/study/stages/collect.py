"""Train an environment's online agents, and record the five datasets of each."""

from pathlib import Path

from offlens._util import layout, workers
from offlens._util.files import read_json, write_json
from offlens._util.fingerprints import work_key
from offlens.collection.collecting import collect
from offlens.collection.config import Collection
from offlens.study.plans import CollectPlan
from offlens.study.scratch import produce
from offlens.training.checkpoints import Scratch


def run(plan: CollectPlan) -> None:
    collection = Collection.model_validate(plan["collection"])
    name = collection.name

    def work(folder: Path, scratch: Path) -> None:
        write_json(folder / layout.AGENTS, collect(collection, folder, Scratch(scratch)))

    produce(layout.DATA / name, work_key([plan, workers.worker_count()]), work)
    for agent in read_json(layout.DATA / name / layout.AGENTS):
        scores = ", ".join(
            f"{policy} {score['mean']:.3g} ± {score['standard_error']:.2g}"
            for policy, score in agent["fresh"].items()
        )
        workers.note(f"{name} run {agent['run']}, return on fresh episodes: {scores}")
