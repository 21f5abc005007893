"""Score an environment's models on fresh episodes, or without one by the logged data.

One stage serves all algorithms, since starting a stage costs more than scoring a small model.
Scores are kept by a hash of their inputs, so only new or changed models are played.
"""

import shutil
from pathlib import Path
from typing import Any

from offlens._util import layout
from offlens._util.files import files_in, read_json, write_json
from offlens._util.fingerprints import work_key
from offlens.evaluation.estimates import evaluate_on_data
from offlens.evaluation.fqe.log import can_estimate
from offlens.evaluation.scores import describe_members, evaluate_in_env, mean_curves
from offlens.formats.native.parquet import read_dataset
from offlens.policies.model import CARD, WEIGHTS, read_model
from offlens.study.ownership import replacing
from offlens.study.plans import EvaluatePlan


def run(plan: EvaluatePlan) -> None:
    name, results, notes = plan["name"], [], []
    kept = layout.SCRATCH / "scores" / name
    whole = kept.with_suffix(".whole")
    inputs = [*files_in(layout.MODELS / name), *files_in(_own_dataset(plan))]
    whole_key = work_key(plan, inputs)
    if whole.exists() and read_json(whole) == whole_key:
        # Nothing that DVC knows of has changed, so the stage was forced and must play again.
        whole.unlink()
        shutil.rmtree(kept, ignore_errors=True)
    for algorithm, code in plan["algorithms"].items():
        folder = layout.MODELS / name / algorithm
        if (folder / layout.SKIPPED).exists():
            notes.append((folder / layout.SKIPPED).read_text("utf-8"))
            continue
        files = [folder / CARD, folder / WEIGHTS, *filter(Path.exists, [_own_dataset(plan)])]
        key = work_key([plan["episodes"], plan["code"], code], files)
        path = kept / f"{algorithm}.json"
        if not path.exists() or read_json(path)["key"] != key:
            write_json(path, {"key": key, "result": _score(folder, plan)})
        results.append(read_json(path)["result"])
        if doubted := sum(row.get("vouched") is False for row in results[-1]["scores"]):
            notes.append(f"{name}: the data cannot vouch for {doubted} of {algorithm}'s policies.")
    with replacing(layout.output_of("evaluate", name)) as draft:
        write_json(draft, {"models": results, "notes": notes})
    write_json(whole, whole_key)


def _own_dataset(plan: EvaluatePlan) -> Path:
    return layout.DATA / plan["name"] / layout.OWN_DATASET


def _score(folder: Path, plan: EvaluatePlan) -> dict[str, Any]:
    model = read_model(folder)
    card = model.card
    label = f"{plan['name']}: scoring {card.algorithm}"
    if card.env:
        rows = evaluate_in_env(model, card.env, plan["episodes"], label)
    elif can_estimate(dataset := read_dataset(_own_dataset(plan))):
        [rows] = evaluate_on_data([model], dataset, card.discount, label)
    else:
        rows = describe_members(model)
    curves = mean_curves(card.members) if card.env else {}
    return {
        "scores": rows,
        "curves": [
            {
                "run": run,
                "dataset": dataset,
                "algorithm": card.algorithm,
                "setting": setting,
                "update": card.checkpoints,
                "mean_return": curve,
            }
            for (run, dataset, setting), curve in curves.items()
        ],
        "hardware": f"{card.hardware}, {card.precision}",
    }
