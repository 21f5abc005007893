"""Where a study keeps things, relative to its folder. dvc.yaml names the same paths."""

from collections.abc import Iterable
from pathlib import Path

PARAMS = Path("params.yaml")
PLANS = Path("plans")
DATA = Path("data")
MEASURES = Path("measures")
MODELS = Path("models")
SCORES = Path("scores")
REPORT = Path("report")
SCRATCH = Path(".offlens")

PARALLEL_STAGES = ("collect", "train", "evaluate")  # These use worker processes, and a GPU.

AGENTS = "agents.json"  # Beside an environment's datasets: how its online agents did.
OWN_DATASET = "dataset.parquet"
SKIPPED = "skipped.txt"


def dataset_path(folder: Path, run: int, scheme: str) -> Path:
    """`folder` is the environment's."""
    return folder / f"run{run}" / f"{scheme}.parquet"


def output_of(stage: str, *names: str) -> Path:
    name = "/".join(names)
    return {
        "prepare": PLANS,
        "collect": DATA / name,
        "ingest": DATA / name,
        "measure": MEASURES / f"{name}.json",
        "train": MODELS / name,
        "evaluate": SCORES / f"{name}.json",
        "report": REPORT,
    }[stage]


def planned_outputs(plans: Iterable[Path]) -> list[Path]:
    """`plans` are as `plan_path` gives them."""
    return [output_of(*plan.with_suffix("").parts) for plan in plans]


def plan_path(stage: str, *names: str) -> Path:
    return Path("/".join([stage, *names]) + ".json")
