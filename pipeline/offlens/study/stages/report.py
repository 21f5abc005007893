"""Gather the measures and the scores, put returns on the TQ scale, and write the report."""

from importlib.metadata import version
from platform import python_version
from typing import Any

import polars as pl

from offlens._util import layout
from offlens._util.files import read_json
from offlens.measures.returns import on_tq_scale
from offlens.report.results import StudyResults
from offlens.report.study import write_report
from offlens.study.ownership import replacing
from offlens.study.plans import ReportPlan

_PROFILE = ("env", "run", "dataset", "entropy", "occupancy_curve", "coverage_curve", "view")
_PERFORMANCE_OF = {
    "return_best": "performance",
    "return_last": "performance_last",
    "return_peak": "performance_peak",
}
_LIBRARIES = ("offlens", "torch", "numpy", "gymnasium", "minigrid", "minatar", "polars", "dvc")


def run(plan: ReportPlan) -> None:
    results = gather(plan)
    with replacing(layout.REPORT) as draft:
        draft.mkdir()
        write_report(results, draft)


def gather(plan: ReportPlan) -> StudyResults:
    datasets, scores, online, offline, notes = [], [], [], [], []
    hardware: set[str] = set()
    # By the plan's names: a removed environment or algorithm leaves its files behind.
    for name in plan["names"]:
        measured, scored = (
            read_json(home / f"{name}.json") for home in (layout.MEASURES, layout.SCORES)
        )
        datasets += measured["datasets"]
        online += [
            {
                "env": curve["env"],
                "run": curve["run"],
                "step": curve["steps"],
                "mean_return": curve["returns"],
            }
            for curve in measured["online_curves"]
        ]
        notes += measured["notes"] + scored["notes"]
        by_key = {(row["run"], row["dataset"]): row for row in measured["datasets"]}
        env = {"env": measured["datasets"][0]["env"]}
        for model in scored["models"]:
            hardware.add(model["hardware"])
            offline += [env | curve for curve in model["curves"]]
            for row in model["scores"]:
                scores.append(env | row | _performances(row, by_key[row["run"], row["dataset"]]))
    versions = {"python": python_version()} | {name: version(name) for name in _LIBRARIES}
    return StudyResults(
        datasets=_table([_scalars(row) for row in datasets]),
        scores=_table(scores),
        online_curves=_table(online, "step", "mean_return"),
        offline_curves=_table(offline, "update", "mean_return"),
        profiles=[{key: row[key] for key in _PROFILE} for row in datasets],
        notes=notes,
        provenance={
            "parameters": plan["parameters"],
            "versions": versions,
            "hardware": {"training": "; ".join(sorted(hardware))},
        },
    )


def _performances(row: dict[str, Any], dataset: dict[str, Any]) -> dict[str, float]:
    low, high = dataset.get("min_return"), dataset.get("max_return")
    if low is None or high is None:
        return {}
    return {
        name: on_tq_scale(row[column], low, high)
        for column, name in _PERFORMANCE_OF.items()
        if row.get(column) is not None
    }


def _scalars(row: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in row.items()
        if key not in ("name", "view") and not isinstance(value, dict | list)
    }


def _table(rows: list[dict[str, Any]], *lists: str) -> pl.DataFrame:
    frame = pl.DataFrame(rows, infer_schema_length=None)
    return frame.explode(lists) if rows and lists else frame
