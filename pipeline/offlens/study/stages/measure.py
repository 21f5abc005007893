"""Measure the datasets of an environment, or one that the user brought."""

from typing import Any

from offlens._util import layout
from offlens._util.files import read_json, write_json
from offlens._util.progress import note
from offlens.data.dataset import Dataset
from offlens.formats.native.parquet import read_dataset
from offlens.measures import Reference, measure
from offlens.report.views import state_views
from offlens.study.ownership import replacing
from offlens.study.plans import MeasurePlan


def run(plan: MeasurePlan) -> None:
    result = _own_dataset(plan) if "own" in plan else _environment(plan)
    for line in result["notes"]:
        note(line)
    with replacing(layout.output_of("measure", plan["name"])) as draft:
        write_json(draft, result)


def _environment(plan: MeasurePlan) -> dict[str, Any]:
    name, rows, notes = plan["name"], [], []
    agents = read_json(layout.DATA / name / layout.AGENTS)
    for agent in agents:
        run = agent["run"]
        datasets = [_generated(name, run, scheme) for scheme in plan["schemes"]]
        by_scheme = dict(zip(plan["schemes"], datasets, strict=True))
        reference = Reference.fit(by_scheme["replay"], bins=plan["bins"])
        scale, reason = return_range(agent, by_scheme["random"])
        if reason:
            notes.append(f"TQ and performance are undefined for {name}, run {run}: {reason}.")
        views = state_views(datasets) if run == 0 else [None] * len(datasets)
        for dataset, view in zip(datasets, views, strict=True):
            measures = measure(dataset, reference, **scale).to_dict()
            rows.append(
                {"env": name, "run": run, "dataset": dataset.name, "view": view} | measures | scale
            )
    curves = [{"env": name, "run": agent["run"]} | agent["curve"] for agent in agents]
    return {"datasets": rows, "online_curves": curves, "notes": notes}


def _own_dataset(plan: MeasurePlan) -> dict[str, Any]:
    name, own = plan["name"], plan["own"]
    dataset = read_dataset(layout.DATA / name / layout.OWN_DATASET)
    reference = None
    scale: dict[str, Any] = {}
    if own["beside"]:
        reference = _generated(own["beside"], 0, "replay")
        agent = read_json(layout.DATA / own["beside"] / layout.AGENTS)[0]
        scale, _ = return_range(agent, _generated(own["beside"], 0, "random"))
    if own["reference"]:
        reference = read_dataset(layout.DATA / own["reference"] / layout.OWN_DATASET)
    if own["min_return"] is not None:
        scale = {"min_return": own["min_return"], "max_return": own["max_return"]}
    measures = measure(dataset, reference, bins=plan["bins"], **scale).to_dict()
    notes = []
    if measures["tq"] is None:
        notes.append(f"{name} has no TQ: give datasets.{name} a min_return and a max_return.")
    if measures["saco"] is None:
        notes.append(f"{name} has no SACo: give datasets.{name} a reference.")
    row = {"env": own["beside"] or name, "run": 0, "dataset": name}
    view = None if own["beside"] else state_views([dataset])[0]
    return {
        "datasets": [row | {"view": view} | measures | scale],
        "online_curves": [],
        "notes": notes,
    }


def _generated(name: str, run: int, scheme: str) -> Dataset:
    return read_dataset(layout.dataset_path(layout.DATA / name, run, scheme))


def return_range(agent: dict[str, Any], random: Dataset) -> tuple[dict[str, Any], str | None]:
    """The ends of the TQ scale, or why there are none."""
    low, high = measure(random).mean_return, agent["max_return"]
    if low is None:
        return {}, "its random dataset holds no whole episode"
    if not agent["learned"] or high is None or high <= low:
        best, baseline = (agent["fresh"][policy]["mean"] for policy in ("best", "random"))
        return {}, (
            f"its online agent did not beat random by three standard errors ({best:.3g} against "
            f"{baseline:.3g} on fresh episodes); give it more steps"
        )
    return {"min_return": low, "max_return": high}, None
