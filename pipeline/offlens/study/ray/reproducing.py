"""`dvc repro`, with each stale stage handed to Ray as soon as its inputs are recorded.

Only this process uses DVC, whose locks hold process ids and so do not work across machines. Like
`dvc repro`, it frees the repository while commands run, and locks only the paths of their stages.
"""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from graphlib import TopologicalSorter
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

from dvc.dependency.db import AbstractDependency
from dvc.dependency.repo import RepoDependency
from dvc.exceptions import DvcException
from dvc.lock import LockError
from dvc.repo import Repo, lock_repo
from dvc.repo.reproduce import get_active_graph, plan_repro
from dvc.rwlock import rwlock
from dvc.stage import Stage
from dvc.stage.cache import RunCacheNotFoundError

from offlens._util import layout
from offlens._util.errors import InputError, OfflensError
from offlens._util.files import write_text
from offlens._util.workers import note
from offlens.study.ray.cluster import Allowance, connected, parallel_allowance
from offlens.study.ray.node import Order, StageKilledError, carry_out, installation
from offlens.study.warm_start import ON_RAY

_RETRIES = 10  # Each goes on from a checkpoint.
_PARALLEL = tuple(f"offlens stage {stage} " for stage in layout.PARALLEL_STAGES)


def reproduce(address: str | None) -> None:
    if not Path("dvc.yaml").is_file():
        raise InputError("this folder has no dvc.yaml: start a study with offlens new")
    # The path locks are released last, once leaving Ray has ended the stages that they protect.
    with _opened_repo() as repo, ExitStack() as path_locks, _marker() as marker:
        with _repo_lock(repo):
            graph = get_active_graph(repo.index.graph)
            stages = plan_repro(graph, repo.stage.collect("dvc.yaml"))
        inputs = {stage: list(graph.successors(stage)) for stage in stages}
        with connected(address) as nodes:
            failed = _follow(inputs, _submitter(parallel_allowance(nodes), marker), path_locks)
    if failed:
        raise OfflensError(f"{', '.join(failed)} failed; every stage that finished is recorded")


@contextmanager
def _opened_repo() -> Iterator[Repo]:
    logging.getLogger("dvc").setLevel(logging.WARNING)
    try:
        with Repo() as repo, repo.scm_context(quiet=True):
            yield repo
    except DvcException as error:
        raise OfflensError(" ".join(str(error).split())) from error


@contextmanager
def _repo_lock(repo: Repo) -> Iterator[None]:
    """DVC gives up after three seconds, which would let a slow `dvc status` end the study."""
    with ExitStack() as held:
        for attempt in count():
            try:
                held.enter_context(lock_repo(repo))
                break
            except LockError:
                if attempt == 0:
                    note("waiting for another DVC command to release the repository")
        yield


def _path_lock(stage: Stage) -> AbstractContextManager[None]:
    """Keeps writers from a running stage's paths. A write lock would stop `dvc status` too."""
    pathless = RepoDependency | AbstractDependency
    return rwlock(
        stage.repo.tmp_dir,
        stage.repo.fs,
        # DVC counts no holders: under one name, the first stage to end would free a shared input.
        f"offlens ray ({stage.addressing})",
        read=[own.fs_path for own in (*stage.deps, *stage.outs) if not isinstance(own, pathless)],
        write=[],
        hardlink=stage.repo.config["core"].get("hardlink_lock", False),
    )


@contextmanager
def _marker() -> Iterator[Path]:
    """A file by which a node knows the study's folder. Another run's may lie beside it."""
    marker = (layout.SCRATCH / "ray" / uuid4().hex).absolute()
    write_text(marker, "")
    try:
        yield marker
    finally:
        marker.unlink(missing_ok=True)


def _submitter(parallel: Allowance, marker: Path) -> Callable[[Stage], Any]:
    import ray

    retrying: dict[str, Any] = {"max_retries": _RETRIES, "retry_exceptions": [StageKilledError]}
    task = ray.remote(**retrying)(carry_out)
    installed = installation()
    settings = {name: value for name, value in os.environ.items() if name.startswith("OFFLENS_")}

    def submit(stage: Stage) -> Any:
        commands = stage.cmd if isinstance(stage.cmd, list) else stage.cmd.splitlines()
        allowance = parallel if commands[0].startswith(_PARALLEL) else Allowance()
        variables = settings | {
            "OFFLENS_WORKERS": str(allowance.cores),
            "OFFLENS_DEVICE": "cuda" if allowance.gpus else "cpu",
            ON_RAY: "1",
            "DVC_ROOT": stage.repo.root_dir,
            "DVC_STAGE": stage.addressing,
        }
        order = Order(Path(stage.wdir), commands, variables, marker, installed)
        return task.options(num_cpus=allowance.cores, num_gpus=allowance.gpus).remote(order)

    gpu = "a GPU and " * parallel.gpus
    note(f"collect, train and evaluate each get {gpu}OFFLENS_WORKERS={parallel.cores}")
    return submit


def _follow(
    inputs: dict[Stage, list[Stage]], submit: Callable[[Stage], Any], path_locks: ExitStack
) -> list[str]:
    """Go on with all that does not depend on a failed stage, and name those that failed."""
    import ray

    order, failed = TopologicalSorter(inputs), []
    running: dict[Any, tuple[Stage, ExitStack]] = {}
    order.prepare()
    while (ready := order.get_ready()) or running:
        for stage in ready:
            try:
                with _repo_lock(stage.repo):
                    if not _must_run(stage):
                        order.done(stage)
                        continue
                    held = path_locks.enter_context(ExitStack())
                    held.enter_context(_path_lock(stage))
            except LockError as error:
                failed.append(stage.addressing)
                note(f"{stage.addressing}: failed\n{error}")
                continue
            note(f"{stage.addressing}: submitted")
            running[submit(stage)] = stage, held
        if ready:
            continue
        [result], _ = ray.wait(list(running))
        stage, held = running.pop(result)
        try:
            succeeded, output = ray.get(result)
        except ray.exceptions.RayError as error:
            succeeded, output = False, str(getattr(error, "cause", error))
        with _repo_lock(stage.repo):
            held.close()  # Recording takes the same paths under DVC's own name for this process.
            if succeeded:
                _record(stage)
        if succeeded:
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
