"""Train an environment's online agents, and record the five datasets of each."""

from typing import Any

from offlens import workers
from offlens.agents.collecting import collect
from offlens.agents.plans import Collection
from offlens.files import atomic, write_json
from offlens.stages import layout
from offlens.stages.scratch import scratch_folder, work_key


def run(plan: dict[str, Any]) -> None:
    collection = Collection.model_validate(plan["collection"])
    name = collection.name
    with scratch_folder(f"collect-{name}", work_key([plan, workers.worker_count()])) as scratch:
        agents = collect(collection, scratch / "data", scratch)
        write_json(scratch / "data" / layout.AGENTS, agents)
        with atomic(layout.DATA / name) as draft:
            (scratch / "data").rename(draft)
    for agent in agents:
        scores = ", ".join(
            f"{policy} {score['mean']:.3g} ± {score['standard_error']:.2g}"
            for policy, score in agent["fresh"].items()
        )
        workers.note(f"{name} run {agent['run']}, return on fresh episodes: {scores}")
