"""Score every model of an environment on fresh episodes.

One stage serves all algorithms, since starting a stage costs more than scoring a small model.
Scores are kept by a hash of their inputs, so only new or changed models are played.
"""

from pathlib import Path
from typing import Any

from offlens.agents.evaluating import describe_members, evaluate_in_env, mean_curves
from offlens.agents.model import CARD, WEIGHTS, read_model
from offlens.files import read_json, write_json
from offlens.stages import layout
from offlens.stages.scratch import work_key


def run(plan: dict[str, Any]) -> None:
    name, results, notes = plan["name"], [], []
    kept = layout.SCRATCH / "scores" / name
    for algorithm, code in plan["algorithms"].items():
        folder = layout.MODELS / name / algorithm
        if (folder / layout.SKIPPED).exists():
            notes.append((folder / layout.SKIPPED).read_text("utf-8"))
            continue
        key = work_key([plan["episodes"], plan["code"], code], [folder / CARD, folder / WEIGHTS])
        path = kept / f"{algorithm}.json"
        if not path.exists() or read_json(path)["key"] != key:
            write_json(path, {"key": key, "result": _score(folder, plan)})
        results.append(read_json(path)["result"])
    write_json(layout.SCORES / f"{name}.json", {"models": results, "notes": notes})


def _score(folder: Path, plan: dict[str, Any]) -> dict[str, Any]:
    model = read_model(folder)
    card = model.card
    if card.env is None:
        rows = describe_members(model)
    else:
        label = f"{plan['name']}: scoring {card.algorithm}"
        rows = evaluate_in_env(model, card.env, plan["episodes"], label)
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
