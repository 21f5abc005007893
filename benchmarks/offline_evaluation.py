"""How well fitted Q evaluation ranks a study's policies, beside d3rlpy's.

    python benchmarks/offline_evaluation.py estimate STUDY TABLE.csv [--peer --envs a,b --runs N]
    python benchmarks/offline_evaluation.py compare STUDY/report/scores.csv TABLE.csv

`estimate` judges each dataset's policies by that dataset, and adds to the table those that it
lacks. With --peer, d3rlpy judges two datasets of each environment too. `compare` sets the
estimates against the policies' true performance.
"""

import argparse
import json
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import torch
from scipy.stats import spearmanr

from offlens._util.files import write_text
from offlens.collection.schemes import SCHEMES
from offlens.data.dataset import Ending
from offlens.envs.catalogue import DEFAULT_DISCOUNT
from offlens.evaluation.estimates import MAX_UNSUPPORTED, evaluate_on_data
from offlens.evaluation.fqe import log
from offlens.evaluation.fqe.estimator import UPDATES
from offlens.formats.native.parquet import read_dataset
from offlens.learning.features import as_tensor, rescale
from offlens.policies.model import CARD, read_model

HERE = Path(__file__).parent
D3RLPY = HERE.parent / ".venv" / "d3rlpy" / "bin" / "python"
CASE = ["env", "run", "dataset"]


def only(model, run, scheme):
    members = model.card.members
    places = [at for at, own in enumerate(members) if (own.run, own.dataset) == (run, scheme)]
    card = model.card.model_copy(update={"members": tuple(members[at] for at in places)})
    return replace(model, card=card, best=model.best.select(places))


def by_offlens(models, dataset):
    start = time.process_time()
    rows = sum(evaluate_on_data(models, dataset, DEFAULT_DISCOUNT, ""), [])  # noqa: RUF017
    seconds = (time.process_time() - start) / len(rows)
    keys = "algorithm", "seed", "estimated_value", "unsupported_share"
    return [{key: row[key] for key in keys} | {"seconds": seconds} for row in rows]


def by_d3rlpy(models, dataset):
    """The same inputs, network sizes, batches, step size and number of updates."""
    encoding = models[0].card.encoding
    observations = as_tensor(dataset.observations)
    with torch.no_grad():
        chances = [
            model.best.select([at]).actor().outputs(observations[None])[0].numpy()
            for model in models
            for at in range(len(model.card.members))
        ]
    ends = np.zeros((2, dataset.steps), np.float32)
    ends[(dataset.endings != Ending.TERMINATED).astype(int), dataset.episode_stops - 1] = 1
    with tempfile.TemporaryDirectory() as folder:
        np.savez(
            path := Path(folder, "case.npz"),
            observations=rescale(
                encoding.features(observations), *encoding.fit(observations.numpy())
            ),
            actions=dataset.actions,
            rewards=dataset.rewards,
            terminals=ends[0],
            timeouts=ends[1],
            chances=chances,
        )
        settings = log.SETTINGS.model_dump() | {
            "learning_rate": log.LEARNING_RATE,
            "updates": UPDATES,
            "discount": DEFAULT_DISCOUNT,
        }
        command = [D3RLPY, HERE / "peer_d3rlpy_fqe.py", path, json.dumps(settings)]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    names = [
        {"algorithm": model.card.algorithm, "seed": member.seed}
        for model in models
        for member in model.card.members
    ]
    results = json.loads(printed.splitlines()[-1])
    return [name | result for name, result in zip(names, results, strict=True)]


def estimate(study, table, peer, chosen, runs):
    rows = pl.read_csv(table).to_dicts() if table.exists() else []
    done = {(row["method"], *(row[key] for key in CASE)) for row in rows}
    for number, env in enumerate(sorted(folder.name for folder in (study / "data").iterdir())):
        if chosen and env not in chosen.split(","):
            continue
        models = [read_model(card.parent) for card in sorted(study.glob(f"models/{env}/*/{CARD}"))]
        cases = dict.fromkeys((own.run, own.dataset) for own in models[0].card.members)
        tasks = [("offlens", by_offlens, *case) for case in cases if case[0] < runs]
        # The peer is slow, so it takes two schemes of the first run, in rotation.
        turns = [SCHEMES[(2 * number + step) % len(SCHEMES)] for step in range(2 * peer)]
        tasks += [("d3rlpy", by_d3rlpy, 0, scheme) for scheme in turns]
        for method, judge, run, scheme in tasks:
            if (method, env, run, scheme) not in done:
                dataset = read_dataset(study / "data" / env / f"run{run}" / f"{scheme}.parquet")
                case = {"method": method, "env": env, "run": run, "dataset": scheme}
                own = [only(model, run, scheme) for model in models]
                rows += [case | row for row in judge(own, dataset)]
                frame = pl.DataFrame(rows, infer_schema_length=None)
                write_text(table, frame.write_csv(float_precision=5))


def figures(rows, score="estimated_value"):
    """Over datasets. One whose policies all perform alike has no order to find."""
    correlations, regrets, chance = [], [], []
    for _, case in rows.group_by(CASE):
        found, true = case[score].to_numpy(), case["performance"].to_numpy()
        regrets.append(true.max() - true[found == found.max()].mean())
        chance.append(true.max() - true.mean())
        if np.ptp(true):
            correlations.append(spearmanr(found, true).statistic if np.ptp(found) else 0)
    return (
        f"{len(correlations):3} of {len(regrets):3} datasets ranked: median correlation "
        f"{np.median(correlations):5.2f}, regret {np.mean(regrets):.3f} "
        f"(median {np.median(regrets):.3f}; a random choice {np.mean(chance):.3f})"
    )


def compare(scores, table):
    key = [*CASE, "algorithm", "seed"]
    truth = pl.read_csv(scores, infer_schema_length=None).select(*key, "performance", "return_peak")
    rows = pl.read_csv(table, infer_schema_length=None).join(truth, on=key)
    rows = rows.drop_nulls(["performance", "estimated_value"])
    ours, peer = (rows.filter(method=method) for method in ("offlens", "d3rlpy"))
    print(f"{'all':24}{figures(ours)}")
    for column in ("env", "dataset"):
        for (name,), part in ours.group_by(column, maintain_order=True):
            print(f"{name:24}{figures(part)}")
    print(f"{'selection episodes':24}{figures(ours, 'return_peak')}")
    vouched = pl.col("unsupported_share") <= MAX_UNSUPPORTED
    for (verdict,), part in ours.group_by(vouched, maintain_order=True):
        print(
            f"vouched {verdict}: {len(part)} policies, performance {part['performance'].mean():.2f}"
        )
    print(f"{ours['seconds'].mean():.2f} core-seconds per policy")
    if len(peer):
        for name, part in {"offlens": ours.join(peer, on=key, how="semi"), "d3rlpy": peer}.items():
            print(f"{name:8}{part['seconds'].mean():5.2f} s per policy, {figures(part)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["estimate", "compare"])
    parser.add_argument("source", type=Path)
    parser.add_argument("table", type=Path)
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--envs")
    parser.add_argument("--runs", type=int, default=1000)
    given = parser.parse_args()
    if given.step == "estimate":
        estimate(given.source, given.table, given.peer, given.envs, given.runs)
    else:
        compare(given.source, given.table)
