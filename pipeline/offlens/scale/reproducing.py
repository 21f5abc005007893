"""`dvc repro`, with each stale stage handed to Ray as soon as its inputs are recorded.

Only this process uses DVC, whose locks hold process ids and so do not work across machines.
"""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any
from uuid import uuid4

from dvc.exceptions import DvcException
from dvc.repo import Repo, lock_repo
from dvc.repo.reproduce import get_active_graph, plan_repro
from dvc.stage import Stage
from dvc.stage.cache import RunCacheNotFoundError

from offlens.errors import InputError, OfflensError
from offlens.files import atomic
from offlens.scale.cluster import Allowance, connected, parallel_allowance
from offlens.scale.node import Order, StageKilledError, carry_out, installation
from offlens.stages import layout
from offlens.workers import note

_RETRIES = 10  # Each goes on from a checkpoint.
_PARALLEL = tuple(f"offlens stage {stage} " for stage in layout.PARALLEL_STAGES)


def reproduce(address: str | None) -> None:
    if not Path("dvc.yaml").is_file():
        raise InputError("this folder has no dvc.yaml: start a study with offlens new")
    with _locked_repo() as repo:
        graph = get_active_graph(repo.index.graph)
        stages = plan_repro(graph, repo.stage.collect("dvc.yaml"))
        inputs = {stage: list(graph.successors(stage)) for stage in stages}
        with connected(address) as nodes:
            failed = _follow(inputs, _submitter(parallel_allowance(nodes)))
    if failed:
        raise OfflensError(f"{', '.join(failed)} failed; every stage that finished is recorded")


@contextmanager
def _locked_repo() -> Iterator[Repo]:
    logging.getLogger("dvc").setLevel(logging.WARNING)
    try:
        with Repo() as repo, lock_repo(repo), repo.scm_context(quiet=True):
            yield repo
    except DvcException as error:
        raise OfflensError(" ".join(str(error).split())) from error


def _submitter(parallel: Allowance) -> Callable[[Stage], Any]:
    import ray

    retrying: dict[str, Any] = {"max_retries": _RETRIES, "retry_exceptions": [StageKilledError]}
    task = ray.remote(**retrying)(carry_out)
    marker, installed = (layout.SCRATCH / "ray" / uuid4().hex).absolute(), installation()
    with atomic(marker.parent) as draft:
        draft.mkdir()
        (draft / marker.name).touch()
    settings = {name: value for name, value in os.environ.items() if name.startswith("OFFLENS_")}

    def submit(stage: Stage) -> Any:
        commands = stage.cmd if isinstance(stage.cmd, list) else stage.cmd.splitlines()
        allowance = parallel if commands[0].startswith(_PARALLEL) else Allowance()
        variables = settings | {
            "OFFLENS_WORKERS": str(allowance.cores),
            "OFFLENS_DEVICE": "cuda" if allowance.gpus else "cpu",
            "DVC_ROOT": stage.repo.root_dir,
            "DVC_STAGE": stage.addressing,
        }
        order = Order(Path(stage.wdir), commands, variables, marker, installed)
        return task.options(num_cpus=allowance.cores, num_gpus=allowance.gpus).remote(order)

    gpu = "a GPU and " * parallel.gpus
    note(f"collect, train and evaluate each get {gpu}OFFLENS_WORKERS={parallel.cores}")
    return submit


def _follow(inputs: dict[Stage, list[Stage]], submit: Callable[[Stage], Any]) -> list[str]:
    """Go on with all that does not depend on a failed stage, and name those that failed."""
    import ray

    order, failed = TopologicalSorter(inputs), []
    running: dict[Any, Stage] = {}
    order.prepare()
    while (ready := order.get_ready()) or running:
        for stage in ready:
            if _must_run(stage):
                note(f"{stage.addressing}: submitted")
                running[submit(stage)] = stage
            else:
                order.done(stage)
        if ready:
            continue
        [result], _ = ray.wait(list(running))
        stage = running.pop(result)
        try:
            succeeded, output = ray.get(result)
        except ray.exceptions.RayError as error:
            succeeded, output = False, str(getattr(error, "cause", error))
        if succeeded:
            _record(stage)
            order.done(stage)
        else:
            failed.append(stage.addressing)
        note(f"{stage.addressing}: {'done' if succeeded else 'failed'}\n{output}".rstrip())
    return failed


def _must_run(stage: Stage) -> bool:
    """As `dvc repro` decides it, bringing back from the run cache what was made before."""
    if stage.frozen or not stage.cmd:
        if stage.reproduce():
            stage.dump(update_pipeline=False)
        return False
    if not stage.changed():
        return False
    stage.remove_outs()
    try:
        stage.repo.stage_cache.restore(stage)
    except RunCacheNotFoundError:
        return True
    _record(stage)
    return False


def _record(stage: Stage) -> None:
    stage.save()
    stage.commit()
    stage.dump(update_pipeline=False)
